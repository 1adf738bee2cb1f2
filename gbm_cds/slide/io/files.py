"""Single-file slides: SVS and other TIFF formats, or a plain image of a region."""

import hashlib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gbm_cds.domain.errors import Abstention, InvalidInputError
from gbm_cds.domain.slide import Slide, SlideLevel, SlideTask, TumourAnnotation
from gbm_cds.slide.io.pixel_spacing import check_scale
from gbm_cds.slide.io.read_errors import translate_read_errors

SLIDE_SUFFIXES = (".svs", ".tif", ".tiff", ".ndpi", ".scn", ".bif")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
RECORD_SUFFIX = ".slide.json"
MICRONS_PER_UNIT = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, "\\u00B5m": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}


def is_slide_file(path: Path) -> bool:
    return path.suffix.lower() in SLIDE_SUFFIXES


def create_file_task(path: Path, microns_per_pixel: float | None = None) -> SlideTask:
    """Return the task for the slide at path.

    `microns_per_pixel` overrides the header. A GeoJSON file with the same stem is its tumour annotation.
    """
    is_plain_image = path.suffix.lower() in IMAGE_SUFFIXES
    digest = _compute_digest(path)
    with translate_read_errors(InvalidInputError(f"{path} is damaged, or is not a slide; export it again.")):
        (width, height), header_spacing = _read_image_header(path) if is_plain_image else _read_tiff_header(path)
    if is_plain_image and not microns_per_pixel:
        raise InvalidInputError(
            f"{path} doesn't state its pixel size; give it with --scanned-at, or in a microns_per_pixel column."
        )
    try:
        microns = check_scale((microns_per_pixel,) * 2 if microns_per_pixel else header_spacing, width, height)
    except Abstention as abstention:
        raise InvalidInputError(f"{path} can't be analysed. {abstention}") from abstention
    annotation_path = path.with_suffix(".geojson")
    slide = Slide(
        format="picture" if is_plain_image else "tiff",
        name=path.stem,
        levels=(SlideLevel(downsample=1, paths=(str(path.absolute()),)),),
        digests=(digest,),
        width=width,
        height=height,
        microns_per_pixel=microns,
        outline=create_geojson_annotation(annotation_path) if annotation_path.exists() else None,
    )
    return SlideTask(slides=(slide,))


def is_slide_record(path: Path) -> bool:
    return path.name.endswith(RECORD_SUFFIX)


def read_slide_record(path: Path) -> Slide:
    try:
        return Slide.model_validate_json(path.read_bytes())
    except ValueError as error:
        raise InvalidInputError(
            f"{path} is not the record of a slide's stored features; name the slide itself."
        ) from error


def has_pixels(slide: Slide) -> bool:
    return all(Path(path).exists() for level in slide.levels for path in level.paths)


def create_geojson_annotation(path: Path) -> TumourAnnotation:
    return TumourAnnotation(format="geojson", path=str(path.absolute()), digest=_compute_digest(path))


def _read_image_header(path: Path) -> tuple[tuple[int, int], None]:
    from PIL import Image

    with Image.open(path) as image:
        return image.size, None


def _read_tiff_header(path: Path) -> tuple[tuple[int, int], tuple[float, float] | None]:
    from tifffile import TiffFile
    from tiffslide import TiffSlide

    with TiffFile(path) as tiff:
        if not tiff.series:
            raise ValueError("The TIFF holds no image.")
    with TiffSlide(path) as slide:
        row_spacing, column_spacing = slide.properties["tiffslide.mpp-y"], slide.properties["tiffslide.mpp-x"]
        tag_spacing = (row_spacing, column_spacing) if row_spacing and column_spacing else None
        return slide.dimensions, _read_description_spacing(slide.ts_tifffile) or tag_spacing


def _read_description_spacing(tiff: Any) -> tuple[float, float] | None:
    """Return the microns between rows and columns from OME-XML or ImageJ's description, which override the tags."""
    if tiff.is_ome:
        try:
            pixels = ElementTree.fromstring(tiff.ome_metadata).find("{*}Image/{*}Pixels")
        except ElementTree.ParseError as error:
            raise ValueError("The OME-XML is malformed.") from error
        attributes = {} if pixels is None else pixels.attrib
        sizes = [
            (float(attributes.get(f"PhysicalSize{axis}", 0)), attributes.get(f"PhysicalSize{axis}Unit", "µm"))
            for axis in "YX"
        ]
    elif tiff.is_imagej:
        sizes = [(1 / (count or 1), tiff.imagej_metadata.get("unit")) for count in tiff.pages.first.resolution[::-1]]
    else:
        return None
    row_spacing, column_spacing = (size * MICRONS_PER_UNIT.get(unit, 0) for size, unit in sizes)
    return (row_spacing, column_spacing) if row_spacing and column_spacing else None


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
