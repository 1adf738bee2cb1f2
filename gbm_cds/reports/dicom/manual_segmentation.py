"""Write a reviewer's edit as a manual DICOM SEG, which then takes the path of one received from a workstation."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import highdicom
import numpy as np
from numpy.typing import NDArray
from pydicom.sr.codedict import codes
from pydicom.uid import MRImageStorage, generate_uid

from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.dicom.files import read_dicom_file
from gbm_cds.domain.codes import derive_uid
from gbm_cds.domain.mri import RegionName
from gbm_cds.domain.stack import Stack
from gbm_cds.reports.dicom.series import OutputSeries, create_reference_dataset, read_study_header

SERIES_NUMBER = 8000
# Each matches its region in [corrected_regions] of rules/routing.toml.
SEGMENT_LABELS: dict[RegionName, str] = {
    "whole": "Whole tumour",
    "non_enhancing": "Non-enhancing tumour",
    "oedema": "Oedema",
    "core": "Tumour core",
    "necrosis": "Necrosis",
    "enhancing": "Enhancing tumour",
    "cavity": "Cavity",
}


def write_manual_segmentation(
    masks: Mapping[RegionName, NDArray[np.bool_]], source: Stack, author: str, path: Path
) -> None:
    """Write `masks`, indexed [slice, row, column] on the voxels of `source`, to `path`. A mask may be empty."""
    image, created_at = source.slices[0], datetime.now()
    header = read_study_header(Path(image.path))
    series = OutputSeries(header, SERIES_NUMBER, "Reviewer's correction", created_at)
    source_header = read_dicom_file(Path(image.path), specific_tags=["FrameOfReferenceUID"])
    reference = create_reference_dataset(header.StudyInstanceUID, source.series_uid, MRImageStorage, image.uid)
    reference.FrameOfReferenceUID = source_header.get("FrameOfReferenceUID") or derive_uid(source.series_uid)
    reference.Modality = "MR"
    reference.Rows, reference.Columns, reference.PositionReferenceIndicator = source.rows, source.columns, ""
    reference.ImagePositionPatient = list(image.plane.position)
    reference.ImageOrientationPatient = [*image.plane.along_row, *image.plane.along_column]
    reference.PixelSpacing, reference.SliceThickness = list(source.spacing_mm[1::-1]), round(source.step_mm, 6)
    volume = highdicom.Volume.from_attributes(
        array=np.stack(list(masks.values()), axis=-1),
        image_position=image.plane.position,
        image_orientation=reference.ImageOrientationPatient,
        pixel_spacing=source.spacing_mm[1::-1],
        spacing_between_slices=-source.step_mm,  # highdicom stacks slices against the normal
        coordinate_system="PATIENT",
        channels={"SegmentNumber": list(range(1, len(masks) + 1))},
    )
    segments = [
        highdicom.seg.SegmentDescription(
            number, SEGMENT_LABELS[region], codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Lesion, "MANUAL"
        )
        for number, region in enumerate(masks, 1)
    ]
    # A derived instance UID would mark the object as machine output, which is ignored.
    arguments = series.get_constructor_arguments()
    arguments["sop_instance_uid"] = generate_uid(prefix=None)
    dataset = highdicom.seg.Segmentation(
        [reference], volume, "BINARY", segments, device_serial_number="1", omit_empty_frames=False, **arguments
    )
    series.finalize_dataset(dataset)
    dataset.update(create_dataset(ContentCreatorName=author[:64], ContentTime=f"{created_at:%H%M%S.%f}"))
    dataset.save_as(path, enforce_file_format=True)
