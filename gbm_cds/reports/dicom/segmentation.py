"""A segmentation as a DICOM SEG: a binary segment for each region, on every frame of its source series."""

from collections.abc import Collection, Sequence
from pathlib import Path

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import MRImageStorage
from pydicom.valuerep import DSfloat

from gbm_cds.dicom.files import read_dicom_file
from gbm_cds.domain.codes import PRODUCT, derive_uid
from gbm_cds.domain.findings import ModelIdentity
from gbm_cds.domain.mri import ABNORMALITY, REGION_LABELS, RegionName
from gbm_cds.domain.stack import Slice, Stack
from gbm_cds.reports.dicom.series import OutputSeries, create_reference_dataset
from gbm_cds.reports.dicom.sr_content import create_private_code

MACHINE_OUTPUT = "Unverified machine output, for research use only"
YELLOW = CIELabColor(89, -7, 77)
# Each region's label, which `corrected_regions` in rules/routing.toml recognises; its type; and its colour.
SEGMENTS: dict[RegionName, tuple[str, Code, CIELabColor]] = {
    "whole": (ABNORMALITY, codes.SCT.Lesion, YELLOW),
    "enhancing": ("Enhancing lesion", codes.NCIt.EnhancingLesion, CIELabColor(54, 43, 63)),
    "core": ("Lesion core", codes.SCT.Lesion, CIELabColor(70, -14, -34)),
    "cavity": (
        "Resection cavity",
        create_private_code("resection_cavity", "Resection cavity"),
        CIELabColor(58, -44, 12),
    ),
}


def get_tracking_uid(study_uid: str, title: str = ABNORMALITY) -> str:
    return derive_uid(study_uid, title)


def build_segmentation(
    series: OutputSeries,
    stack: Stack,
    labels: NDArray[np.uint8],
    regions: Sequence[RegionName],
    model: ModelIdentity,
    corrected_regions: Collection[RegionName] = (),
) -> Dataset:
    """`labels` lie on the voxels of `stack`. Segments are numbered in the order of `regions`, and may overlap."""
    source = read_dicom_file(Path(stack.slices[0].path), specific_tags=["FrameOfReferenceUID"])
    frame_of_reference = source.get("FrameOfReferenceUID") or derive_uid(stack.series_uid)
    # One single-frame placeholder for each slice gives classic and enhanced sources the same path through highdicom.
    slices = {derive_uid(item.uid, str(item.plane.frame)): item for item in stack.slices}
    sources = [_build_single_frame_source(series, stack, uid, item, frame_of_reference) for uid, item in slices.items()]
    algorithm = highdicom.AlgorithmIdentificationSequence(
        model.name, codes.DCM.ArtificialIntelligence, model.version, PRODUCT
    )
    segments = [
        highdicom.seg.SegmentDescription(
            number,
            title,
            codes.SCT.MorphologicallyAbnormalStructure,
            segment_type,
            "SEMIAUTOMATIC" if region in corrected_regions else "AUTOMATIC",
            algorithm,
            tracking_uid=get_tracking_uid(series.header.StudyInstanceUID, title),
            tracking_id=title,
            anatomic_regions=[codes.SCT.Brain],
            display_color=colour,
        )
        for number, region in enumerate(regions, 1)
        for title, segment_type, colour in [SEGMENTS[region]]
    ]
    result = highdicom.seg.Segmentation(
        sources,
        np.stack([np.isin(labels, REGION_LABELS[region]) for region in regions], axis=-1),
        "BINARY",
        segments,
        device_serial_number=model.checksum[:16],
        content_label="AI_OUTLINE",
        content_description=MACHINE_OUTPUT,
        omit_empty_frames=False,
        **series.get_constructor_arguments(),
    )
    _set_source_references(result, slices)
    return series.finalize_dataset(result)


def _build_single_frame_source(
    series: OutputSeries, stack: Stack, uid: str, item: Slice, frame_of_reference: str
) -> Dataset:
    def format_decimals(*values: float) -> list[DSfloat]:
        return [DSfloat(value, auto_format=True) for value in values]

    first = stack.slices[0].plane
    source = create_reference_dataset(series.header.StudyInstanceUID, stack.series_uid, MRImageStorage, uid)
    source.Rows, source.Columns, source.FrameOfReferenceUID = stack.rows, stack.columns, frame_of_reference
    source.PositionReferenceIndicator = ""
    source.ImagePositionPatient = format_decimals(*item.plane.position)
    source.ImageOrientationPatient = format_decimals(*first.along_row, *first.along_column)
    source.PixelSpacing = format_decimals(first.row_spacing_mm, first.column_spacing_mm)
    source.SliceThickness = source.SpacingBetweenSlices = format_decimals(round(stack.step_mm, 6))
    return source


def _set_source_references(result: Dataset, slices: dict[str, Slice]) -> None:
    for groups in result.PerFrameFunctionalGroupsSequence:
        reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
        if not (item := slices.get(reference.ReferencedSOPInstanceUID)):
            continue  # the segments of one slice share this item, so it has been rewritten already
        reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = item.sop_class, item.uid
        if item.plane.frame:
            reference.ReferencedFrameNumber = item.plane.frame
    references = []
    for uid, sop_class in {item.uid: item.sop_class for item in slices.values()}.items():
        references.append(reference := Dataset())
        reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = sop_class, uid
    result.ReferencedSeriesSequence[0].ReferencedInstanceSequence = references
    result.SourceImageSequence = references
