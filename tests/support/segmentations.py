"""A radiologist's segmentation, as another program would save it."""

import cv2
import highdicom
import numpy as np
from pydicom import FileMetaDataset, dcmread
from pydicom.sr.codedict import codes
from pydicom.uid import ExplicitVRLittleEndian, RTStructureSetStorage, generate_uid

from gbm_cds.dicom.datasets import create_dataset


def build_manual_seg(paths, masks, kind="BINARY", series_number=50):
    """`masks` maps each segment's label to its array, whose slices are in the order of `paths`."""
    segments = [
        highdicom.seg.SegmentDescription(
            number, label, codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Lesion, "MANUAL"
        )
        for number, label in enumerate(masks, 1)
    ]
    sources, pixels = [dcmread(path) for path in paths], np.stack(list(masks.values()), axis=-1).astype(np.uint8)
    equipment = ("Simulated", "Workstation", "1", "1")
    return highdicom.seg.Segmentation(
        sources, pixels, kind, segments, generate_uid(), series_number, generate_uid(), 1, *equipment
    )


def write_manual_seg(paths, mask, target, label="Tumour"):
    build_manual_seg(paths, {label: mask}).save_as(target)
    return target


def build_structure_set(paths, mask, label="Tumour"):
    """Contours through the centres of the border pixels, tied to the images by their frame of reference alone."""
    sources, contours = [dcmread(path) for path in paths], []
    for source, plane in zip(sources, mask, strict=True):
        steps = np.reshape(source.ImageOrientationPatient, (2, 3)) * np.array(source.PixelSpacing)[::-1, None]
        for ring in cv2.findContours(plane.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
            points = (ring[:, 0] @ steps + source.ImagePositionPatient).round(3)
            contours.append(create_dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=points.ravel().tolist()))
    keywords = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate")
    structure = create_dataset(ROINumber=1, ROIName=label, ReferencedFrameOfReferenceUID=sources[0].FrameOfReferenceUID)
    dataset = create_dataset(
        **{keyword: sources[0].get(keyword) for keyword in keywords},
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(),
        SeriesInstanceUID=generate_uid(),
        Modality="RTSTRUCT",
        StructureSetROISequence=[structure],
        ROIContourSequence=[create_dataset(ReferencedROINumber=1, ContourSequence=contours)],
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset
