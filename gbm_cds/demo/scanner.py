"""A simulated MR scanner, which writes volumes as DICOM."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from gbm_cds.demo.head_phantom import HeadPhantom
from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.sequences import SequenceName

PROTOCOL: dict[SequenceName, dict[str, object]] = {
    "t1": {"SeriesDescription": "AX T1 SE", "ScanningSequence": "SE", "RepetitionTime": 550, "EchoTime": 9},
    "t2": {"SeriesDescription": "AX T2 TSE", "ScanningSequence": "SE", "RepetitionTime": 4500, "EchoTime": 100},
    "flair": {
        "SeriesDescription": "AX FLAIR",
        "ScanningSequence": ["SE", "IR"],
        "RepetitionTime": 9000,
        "EchoTime": 120,
        "InversionTime": 2500,
    },
    "t1c": {
        "SeriesDescription": "AX T1 SE POST",
        "ScanningSequence": "SE",
        "RepetitionTime": 550,
        "EchoTime": 9,
        "ContrastBolusAgent": "Gadobutrol",
    },
}
MATRIX, VOXEL_MM = (192, 224, 40), (1.0, 1.0, 4.0)
NOISE_SIGMA = 12


@dataclass(frozen=True)
class SimulatedVisit:
    patient: Patient
    day: date
    accession: str
    study_uid: str = field(default_factory=generate_uid)
    frame_of_reference: str = field(default_factory=generate_uid)

    def build_header(self) -> Dataset:
        patient, header = self.patient, Dataset()
        header.SpecificCharacterSet = "ISO_IR 192"
        header.PatientID, header.PatientName = patient.id, patient.name
        header.PatientBirthDate = f"{patient.birth_date:%Y%m%d}" if patient.birth_date else ""
        header.PatientSex = (patient.sex or "")[:1].upper()
        if patient.issuer:
            header.IssuerOfPatientID = patient.issuer
        header.StudyInstanceUID, header.AccessionNumber = self.study_uid, self.accession
        header.StudyDate, header.StudyTime = f"{self.day:%Y%m%d}", "090000"
        header.StudyID = header.ReferringPhysicianName = ""
        return header


def simulate_scan(head: HeadPhantom, sequence: SequenceName, rng: np.random.Generator) -> sitk.Image:
    """Thick axial slices with Rician noise. The head has moved a little since the FLAIR."""
    grid = sitk.Image([*MATRIX[:2], 3 * MATRIX[2]], sitk.sitkFloat32)
    grid.SetSpacing([*VOXEL_MM[:2], VOXEL_MM[2] / 3])
    grid.SetOrigin((np.subtract(1, grid.GetSize()) / 2 * grid.GetSpacing() + (0, 0, 2)).tolist())
    moved = rng.uniform(-1, 1, 6) * (sequence != "flair")
    motion = sitk.Euler3DTransform((0, 0, 0), *np.radians(2 * moved[:3]), (2 * moved[3:]).tolist())
    slices = sitk.BinShrink(sitk.Resample(head.simulate_sequence(sequence), grid, motion), [1, 1, 3])
    signal = sitk.GetArrayViewFromImage(slices)
    noisy = sitk.GetImageFromArray(
        np.hypot(signal + rng.normal(0, NOISE_SIGMA, signal.shape), rng.normal(0, NOISE_SIGMA, signal.shape))
    )
    noisy.CopyInformation(slices)
    return noisy


def build_mr_series(volume: sitk.Image, sequence: SequenceName, visit: SimulatedVisit) -> Iterator[Dataset]:
    series = visit.build_header()
    series.update(
        create_dataset(**PROTOCOL[sequence], PositionReferenceIndicator="", ScanOptions="", EchoTrainLength=None)
    )
    series.SOPClassUID, series.Modality, series.Manufacturer = MRImageStorage, "MR", "Simulated"
    series.SeriesInstanceUID, series.SeriesNumber = generate_uid(), 2 + list(PROTOCOL).index(sequence)
    series.FrameOfReferenceUID = visit.frame_of_reference
    series.StudyDescription, series.BodyPartExamined, series.PatientPosition = "MRI BRAIN", "BRAIN", "HFS"
    series.ImageType, series.SequenceVariant, series.MRAcquisitionType = ["ORIGINAL", "PRIMARY", "OTHER"], "NONE", "2D"
    series.ImageOrientationPatient = _format_decimals(*np.reshape(volume.GetDirection(), (3, 3)).T[:2].ravel())
    column_mm, row_mm, series.SliceThickness = _format_decimals(*volume.GetSpacing())
    series.PixelSpacing = [row_mm, column_mm]
    for index, pixels in enumerate(sitk.GetArrayFromImage(volume).round().clip(0, 65535).astype(np.uint16)):
        image = Dataset({tag: copy(element) for tag, element in series.items()})
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.InstanceNumber = index + 1
        image.ImagePositionPatient = _format_decimals(*volume.TransformIndexToPhysicalPoint((0, 0, index)))
        image.set_pixel_data(pixels, "MONOCHROME2", 16)
        yield image


def save_images(images: Iterable[Dataset], directory: Path) -> list[Path]:
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for image in images:
        paths.append(directory / f"{image.SeriesNumber:02}-{image.InstanceNumber:03}.dcm")
        image.save_as(paths[-1], enforce_file_format=True)
    return paths


def write_mr_study(head: HeadPhantom, visit: SimulatedVisit, directory: Path) -> list[Path]:
    rng = np.random.default_rng(visit.day.toordinal())
    return [
        path
        for name in PROTOCOL
        for path in save_images(build_mr_series(simulate_scan(head, name, rng), name, visit), directory)
    ]


def _format_decimals(*values: float) -> list[str]:
    return [f"{value:.6f}" for value in values]
