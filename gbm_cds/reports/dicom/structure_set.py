"""A segmentation as an RT Structure Set: one structure for each region, on the slices of its source series."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage

from gbm_cds import __version__
from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.domain.codes import DISCLAIMER, PRODUCT, derive_instance_uid
from gbm_cds.domain.mri import REGION_LABELS, MriMeasurement, RegionName
from gbm_cds.domain.stack import Slice, Stack
from gbm_cds.reports.dicom.contours import trace_polygons
from gbm_cds.reports.dicom.segmentation import SEGMENTS
from gbm_cds.reports.dicom.series import OutputSeries

# The retired Detached Study Management class, by which planning systems expect a study to be referenced.
STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def build_structure_set(
    series: OutputSeries,
    stack: Stack,
    frame_of_reference: str,
    labels: NDArray[np.uint8],
    regions: Sequence[RegionName],
    measurement: MriMeasurement,
) -> Dataset:
    """`labels` lie on the voxels of `stack`. No structure is typed as a target volume, and the set is unapproved."""
    assert measurement.model
    numbered = list(enumerate(regions, 1))
    referenced_series = create_dataset(
        SeriesInstanceUID=stack.series_uid, ContourImageSequence=[_refer_to_image(image) for image in stack.slices]
    )
    referenced_study = create_dataset(
        ReferencedSOPClassUID=STUDY_CLASS,
        ReferencedSOPInstanceUID=series.header.StudyInstanceUID,
        RTReferencedSeriesSequence=[referenced_series],
    )
    dataset = create_dataset(
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=derive_instance_uid(series.uid, 1),
        InstanceNumber=1,
        Modality="RTSTRUCT",
        SeriesInstanceUID=series.uid,
        SeriesNumber=series.number,
        SeriesDescription=series.description[:64],
        OperatorsName="",
        Manufacturer=PRODUCT,
        ManufacturerModelName=PRODUCT,
        SoftwareVersions=__version__,
        FrameOfReferenceUID=frame_of_reference,
        PositionReferenceIndicator="",
        StructureSetLabel="AI research use",
        StructureSetDescription=DISCLAIMER,
        StructureSetDate=f"{series.created_at:%Y%m%d}",
        StructureSetTime=f"{series.created_at:%H%M%S}",
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            create_dataset(FrameOfReferenceUID=frame_of_reference, RTReferencedStudySequence=[referenced_study])
        ],
        StructureSetROISequence=[
            create_dataset(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=frame_of_reference,
                ROIName=SEGMENTS[region][0],
                ROIGenerationAlgorithm="SEMIAUTOMATIC" if measurement.is_corrected(region) else "AUTOMATIC",
                ROIGenerationDescription=measurement.model.name,
            )
            for number, region in numbered
        ],
        ROIContourSequence=[_build_roi_contours(number, region, stack, labels) for number, region in numbered],
        RTROIObservationsSequence=[
            create_dataset(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType="CAVITY" if region == "cavity" else "",
                ROIInterpreter="",
            )
            for number, region in numbered
        ],
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian  # explicit VR limits a contour to 64 kB
    return series.finalize_dataset(dataset)


def _build_roi_contours(number: int, region: RegionName, stack: Stack, labels: NDArray[np.uint8]) -> Dataset:
    item = create_dataset(ReferencedROINumber=number, ROIDisplayColor=list(SEGMENTS[region][2].to_rgb(clip=True)))
    if contours := list(_iter_contours(region, stack, labels)):
        item.ContourSequence = contours
    return item


def _iter_contours(region: RegionName, stack: Stack, labels: NDArray[np.uint8]) -> Iterator[Dataset]:
    for image, plane_labels in zip(stack.slices, labels, strict=True):
        if not (mask := np.isin(plane_labels, REGION_LABELS[region])).any():
            continue
        plane = image.plane
        steps = np.array([plane.along_row, plane.along_column]) * np.array(stack.spacing_mm[:2])[:, None]
        for polygon in trace_polygons(mask):
            yield create_dataset(
                ContourImageSequence=[_refer_to_image(image)],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(polygon),
                ContourData=[f"{value:.4f}" for value in (polygon @ steps + plane.position).ravel()],
            )


def _refer_to_image(image: Slice) -> Dataset:
    frame = {"ReferencedFrameNumber": image.plane.frame} if image.plane.frame else {}
    return create_dataset(ReferencedSOPClassUID=image.sop_class, ReferencedSOPInstanceUID=image.uid, **frame)
