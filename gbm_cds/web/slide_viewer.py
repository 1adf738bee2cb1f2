"""The slide viewer's manifest, and the routes that serve its tiles and layers."""

from collections.abc import Iterator
from functools import lru_cache
from io import BytesIO
from typing import TYPE_CHECKING, Annotated

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Path, Response
from fastapi.responses import FileResponse
from PIL import Image

from gbm_cds.domain.formatting import format_finding_title
from gbm_cds.domain.slide import PatchRegion, Slide, SlideMap, SlideResult
from gbm_cds.slide.io.files import has_pixels
from gbm_cds.web.dependencies import StudyDetailDependency, audit_read, require_viewer
from gbm_cds.web.rendering import build_study_path
from gbm_cds.web.schemas import ApiModel
from gbm_cds.web.study_detail import StudyDetail

if TYPE_CHECKING:
    from gbm_cds.slide.io.pyramid import Pyramid

router = APIRouter(
    prefix="/api/studies/{uid:path}/slides", dependencies=[Depends(require_viewer), audit_read("Viewed the slides.")]
)
TILE_PX = 512
MASK_COLOUR = (0, 158, 115)
LEGENDS = {
    "probability": "Patch probability, from blue (0%) through red to yellow (100%). Uncoloured parts were left out.",
    "attention": "From blue (least attended) through red to yellow (most attended). Uncoloured parts were left out.",
}
Index = Annotated[int, Path(ge=0)]


class SlideLayer(ApiModel):
    title: str
    legend: str
    url: str
    regions: tuple[PatchRegion, ...] = ()


class ViewerSlide(ApiModel):
    name: str
    abstained: str | None
    width: int
    height: int
    grid_width: int
    max_downsample: int
    tile_url: str | None
    thumbnail_url: str
    layers: list[SlideLayer]


class SlideManifest(ApiModel):
    tile_px: int = TILE_PX
    slides: list[ViewerSlide]


def build_manifest(detail: StudyDetail) -> SlideManifest | None:
    slides = [_describe_slide(detail, index, result) for index, result in enumerate(_list_readable_slides(detail))]
    return SlideManifest(slides=slides) if slides else None


@router.get("")
def get_manifest(detail: StudyDetailDependency) -> SlideManifest:
    return build_manifest(detail) or SlideManifest(slides=[])


@router.get("/{slide:int}/thumbnail.png", response_class=Response)
def get_thumbnail(slide: Index, detail: StudyDetailDependency) -> FileResponse:
    return FileResponse(detail.get_slide_file(_require_slide(detail, slide).thumbnail))


@router.get("/{slide:int}/layers/{layer:int}.png", response_class=Response)
def get_layer(slide: Index, layer: Index, detail: StudyDetailDependency) -> Response:
    """Return a map, or after the maps the analysed tissue, as a palette image that is transparent elsewhere."""
    from gbm_cds.slide.visualization.rendering import build_colour_table  # OpenCV is slow to import

    result = _require_slide(detail, slide)
    maps = _list_reported_maps(detail, result)
    files = [*(slide_map.values for slide_map in maps), *filter(None, [result.tumour_mask])]
    if layer >= len(files):
        raise HTTPException(404, f"The slide has no layer {layer}.")
    image, output = Image.open(detail.get_slide_file(files[layer])).convert("L"), BytesIO()
    image.putpalette(
        (build_colour_table() if layer < len(maps) else np.full((256, 3), MASK_COLOUR, np.uint8)).tobytes()
    )
    image.save(output, "PNG", transparency=0, compress_level=1)
    return Response(output.getvalue(), media_type="image/png")


@router.get("/{slide:int}/tiles/{level:int}/{column:int}/{row:int}.jpg", response_class=Response)
def get_tile(
    slide: Index, level: Annotated[int, Path(ge=0, le=20)], column: Index, row: Index, detail: StudyDetailDependency
) -> Response:
    """Return a tile of the pyramid, reduced 2 ** `level` times."""
    result = _require_slide(detail, slide)
    source, side = result.slide, TILE_PX << level
    is_inside = column * side < source.width and row * side < source.height
    if not (is_inside and 2**level < result.downsample * 2 and has_pixels(source)):
        raise HTTPException(404, "The slide has no such tile here.")
    output = BytesIO()
    pixels = _open_pyramid(source).read_region(column * side, row * side, side, TILE_PX)
    Image.fromarray(pixels).save(output, "JPEG", quality=90)
    return Response(output.getvalue(), media_type="image/jpeg")


@lru_cache(maxsize=2)
def _open_pyramid(slide: Slide) -> Pyramid:
    """Cached, since opening a level reads its table of frames."""
    from gbm_cds.slide.io.pyramid import Pyramid  # its readers are slow to import

    return Pyramid(slide)


def _list_readable_slides(detail: StudyDetail) -> list[SlideResult]:
    measured = detail.analysis.slides if detail.analysis else None
    return [result for result in measured.measurement.slides if result.thumbnail] if measured else []


def _require_slide(detail: StudyDetail, index: int) -> SlideResult:
    if index >= len(results := _list_readable_slides(detail)):
        raise HTTPException(404, f"The study has no slide {index}.")
    return results[index]


def _list_reported_maps(detail: StudyDetail, result: SlideResult) -> list[SlideMap]:
    """A map is shown only beside its model's finding in the current report."""
    findings = detail.latest_report.report.findings if detail.latest_report else ()
    models = {finding.model for finding in findings if finding.value is not None}
    return [slide_map for slide_map in result.maps if slide_map.prediction.model in models]


def _describe_slide(detail: StudyDetail, index: int, result: SlideResult) -> ViewerSlide:
    slide, base_url = result.slide, f"/api{build_study_path(detail.row.uid)}/slides/{index}"
    return ViewerSlide(
        name=slide.name,
        abstained=result.abstained,
        width=slide.width,
        height=slide.height,
        grid_width=-(-slide.width // result.downsample) * result.downsample,
        max_downsample=result.downsample,
        tile_url=f"{base_url}/tiles" if has_pixels(slide) else None,
        thumbnail_url=f"{base_url}/thumbnail.png",
        layers=list(_describe_layers(detail, result, base_url)),
    )


def _describe_layers(detail: StudyDetail, result: SlideResult, base_url: str) -> Iterator[SlideLayer]:
    findings = detail.latest_report.report.findings if detail.latest_report else ()
    titles = {finding.name: format_finding_title(finding) for finding in findings}
    maps = _list_reported_maps(detail, result)
    for index, slide_map in enumerate(maps):
        yield SlideLayer(
            title=titles.get(slide_map.prediction.finding, slide_map.prediction.finding),
            legend=LEGENDS[slide_map.meaning],
            url=f"{base_url}/layers/{index}.png",
            regions=slide_map.top_regions,
        )
    if result.tumour_mask:
        legend = "Green is the tissue that was analysed."
        yield SlideLayer(title="Analysed tissue", legend=legend, url=f"{base_url}/layers/{len(maps)}.png")
