"""A slide's maps and masks as tiled DICOM images, registered to the slide."""

import math
from typing import Any

import highdicom
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.valuerep import DSfloat

from gbm_cds import __version__
from gbm_cds.dicom.datasets import create_code_sequence, create_dataset
from gbm_cds.domain.codes import PRODUCT, derive_uid
from gbm_cds.domain.images import SLIDE_CLASS
from gbm_cds.domain.slide import MAP_INTERCEPT, MAP_SLOPE, Slide, SlideMap, SlideResult
from gbm_cds.reports.dicom.segmentation import MACHINE_OUTPUT, YELLOW
from gbm_cds.reports.dicom.series import OutputSeries, create_reference_dataset
from gbm_cds.reports.dicom.sr_content import NO_UNITS, create_private_code

TILE_PX = 256
GREEN = highdicom.color.CIELabColor(58, -45, 12)
TUMOUR_LABELS = {"outline": "Analysed tumour", "filter": "Predicted tumour", "cellular": "Cellular tissue"}


def get_frame_of_reference(slide: Slide) -> str:
    return slide.frame_of_reference or derive_uid(slide.series_uid, "frame")


def get_specimen_uid(slide: Slide) -> str:
    return slide.specimen_uid or derive_uid(slide.series_uid, "specimen")


def build_parametric_map(
    series: OutputSeries, result: SlideResult, slide_map: SlideMap, stored: NDArray[np.uint8]
) -> Dataset:
    """Integers under a shared window, labelled HEATMAP: the form that microscopy viewers draw."""
    model = slide_map.prediction.model
    mapping = highdicom.pm.RealWorldValueMapping(
        slide_map.meaning,
        "Rank by attention" if slide_map.meaning == "attention" else "Probability from one patch",
        NO_UNITS,
        (1, 255),
        MAP_SLOPE,
        MAP_INTERCEPT,
        quantity_definition=create_private_code(f"{model.name}_map", f"Map of {model.name.replace('_', ' ')}"),
    )
    image = highdicom.pm.ParametricMap(
        [_build_source_dataset(series, result.slide)],
        stored.astype(np.uint16),  # PS3.3 C.8.32.2 allows no fewer bits
        device_serial_number=model.checksum[:16],
        contains_recognizable_visual_features=False,
        real_world_value_mappings=[mapping],
        voi_lut_transformations=[highdicom.VOILUTTransformation(128, 256)],
        content_label="HEATMAP",
        content_description=MACHINE_OUTPUT,
        **_get_tiling_arguments(result),
        **series.get_constructor_arguments(),
    )
    return series.finalize_dataset(image)


def build_slide_segmentation(
    series: OutputSeries, result: SlideResult, tissue: NDArray[np.bool_], tumour: NDArray[np.bool_]
) -> Dataset:
    assert result.tumour_from
    algorithm = highdicom.AlgorithmIdentificationSequence(PRODUCT, codes.DCM.ArtificialIntelligence, __version__)
    parts = (
        ("Tissue", codes.SCT.Tissue, codes.SCT.Tissue, GREEN),
        (TUMOUR_LABELS[result.tumour_from], codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Lesion, YELLOW),
    )
    segments = [
        highdicom.seg.SegmentDescription(number, label, category, kind, "AUTOMATIC", algorithm, display_color=colour)
        for number, (label, category, kind, colour) in enumerate(parts, 1)
    ]
    image = highdicom.seg.Segmentation(
        [_build_source_dataset(series, result.slide)],
        np.stack([tissue, tumour], axis=-1)[None],
        "BINARY",
        segments,
        device_serial_number=__version__,
        content_label="AI_TISSUE",
        content_description=MACHINE_OUTPUT,
        omit_empty_frames=False,
        **_get_tiling_arguments(result),
        **series.get_constructor_arguments(),
    )
    image.add_new("PatientOrientation", "CS", None)
    return series.finalize_dataset(image)


def _get_tiling_arguments(result: SlideResult) -> dict[str, Any]:
    return {
        "pixel_measures": _build_pixel_measures(result.slide.microns_per_pixel * result.downsample),
        "dimension_organization_type": "TILED_SPARSE",  # every tile is there, with the position that older readers want
        "tile_pixel_array": True,
        "tile_size": (TILE_PX, TILE_PX),
    }


def _build_pixel_measures(microns_per_pixel: float) -> highdicom.PixelMeasuresSequence:
    return highdicom.PixelMeasuresSequence([DSfloat(microns_per_pixel / 1000, auto_format=True)] * 2, 0.001)


def _build_source_dataset(series: OutputSeries, slide: Slide) -> Dataset:
    """The finest level as highdicom reads it. Its file may be gone, and many writers' headers would be refused."""
    source = create_reference_dataset(
        series.header.StudyInstanceUID, slide.series_uid, SLIDE_CLASS, slide.instance_uids[0]
    )
    x_mm, y_mm = (DSfloat(value, auto_format=True) for value in slide.origin_mm)
    specimen = create_dataset(
        SpecimenIdentifier=slide.specimen or slide.name,
        SpecimenUID=get_specimen_uid(slide),
        IssuerOfTheSpecimenIdentifierSequence=[],
        SpecimenPreparationSequence=[],
    )
    attributes = create_dataset(
        FrameOfReferenceUID=get_frame_of_reference(slide),
        PositionReferenceIndicator="SLIDE_CORNER",
        ContainerIdentifier=slide.name,
        IssuerOfTheContainerIdentifierSequence=[],
        ContainerTypeCodeSequence=create_code_sequence(codes.SCT.MicroscopeSlide),
        SpecimenDescriptionSequence=[specimen],
        DimensionOrganizationType="TILED_FULL",
        Rows=TILE_PX,
        Columns=TILE_PX,
        NumberOfFrames=math.ceil(slide.width / TILE_PX) * math.ceil(slide.height / TILE_PX),
        TotalPixelMatrixColumns=slide.width,
        TotalPixelMatrixRows=slide.height,
        TotalPixelMatrixFocalPlanes=1,
        NumberOfOpticalPaths=1,
        TotalPixelMatrixOriginSequence=[
            create_dataset(XOffsetInSlideCoordinateSystem=x_mm, YOffsetInSlideCoordinateSystem=y_mm)
        ],
        ImageOrientationSlide=[DSfloat(value, auto_format=True) for value in slide.axes],
        SharedFunctionalGroupsSequence=[
            create_dataset(PixelMeasuresSequence=list(_build_pixel_measures(slide.microns_per_pixel)))
        ],
    )
    source.update(attributes)
    return source
