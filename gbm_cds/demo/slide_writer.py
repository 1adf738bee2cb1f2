"""A writer of DICOM slides, and drawn tissue to put in them.

Drawn tissue proves the machinery and nothing else. The shipped tissue check refuses it, as it should.
"""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageCms
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import JPEGBaseline8Bit

from gbm_cds.dicom.datasets import create_code_sequence, create_dataset
from gbm_cds.domain.codes import derive_uid
from gbm_cds.domain.images import SLIDE_CLASS, Study
from gbm_cds.slide.arrays import Mask, Pixels

TILE_PX = 256
BACKGROUND_COLOUR, NEUROPIL, NUCLEUS = (243, 242, 244), (218, 150, 196), (88, 48, 128)
ORIGIN_MM = (20.0, 40.0)
ROUTINE_STAINS = (codes.SCT.HematoxylinStain, codes.SCT.WaterSolubleEosinStain)


@dataclass(frozen=True)
class SimulatedSlideMetadata:
    """The identifying attributes of a simulated slide's header."""

    study: Study
    container: str = "S1-A1"
    specimen: str = "S1-A"
    description: str = "Simulated H&E section"
    stains: Sequence[Code] = ROUTINE_STAINS
    scanned_at: str = "20240101120000"


def draw_tissue(
    tissue: Mask, nuclei_per_mm2: np.ndarray, nucleus_microns: np.ndarray, microns_per_pixel: float, seed: int = 0
) -> Pixels:
    """Draw nuclei on an eosin background. `tissue`, `nuclei_per_mm2` and `nucleus_microns` have the image's shape."""
    random = np.random.default_rng(seed)
    mottle = cv2.GaussianBlur(random.standard_normal(tissue.shape, np.float32), (0, 0), 1 / microns_per_pixel)
    pixels: Pixels = np.clip(np.array(NEUROPIL) + 7 * (mottle / mottle.std())[..., None], 0, 255).astype(np.uint8)
    probability = nuclei_per_mm2 * (microns_per_pixel / 1000) ** 2
    for row, column in np.argwhere(random.random(tissue.shape, np.float32) < probability):
        radii = nucleus_microns[row, column] / microns_per_pixel / 2 * random.uniform(0.75, 1.25, 2)
        shade = (np.array(NUCLEUS) * random.uniform(0.8, 1.3)).tolist()
        box = (float(column), float(row)), (2 * radii[0], 2 * radii[1]), random.uniform(0, 180)
        cv2.ellipse(pixels, box, shade, -1, cv2.LINE_AA)
    pixels[~tissue] = BACKGROUND_COLOUR
    return pixels


def write_slide(
    directory: Path, metadata: SimulatedSlideMetadata, pixels: Pixels, microns_per_pixel: float, step: int = 4
) -> list[Path]:
    """A pyramid whose levels are `step` apart, one file each, finest first."""
    paths: list[Path] = []
    downsample = 1
    while not paths or max(pixels.shape[:2]) / downsample >= TILE_PX:
        level = np.asarray(Image.fromarray(pixels).reduce(downsample))
        padded = np.pad(level, ((0, TILE_PX), (0, TILE_PX), (0, 0)), constant_values=255)

        def encode_frame(column: int, row: int, source: Pixels = padded) -> bytes:
            return encode_jpeg(source[row * TILE_PX :, column * TILE_PX :][:TILE_PX, :TILE_PX])

        paths.append(
            write_level(directory, metadata, level.shape[1], len(level), microns_per_pixel * downsample, encode_frame)
        )
        downsample *= step
    return paths


def encode_jpeg(tile: Pixels) -> bytes:
    Image.fromarray(tile).save(stream := io.BytesIO(), "JPEG", quality=90, subsampling="4:2:2")
    return stream.getvalue()


def write_level(
    directory: Path,
    metadata: SimulatedSlideMetadata,
    width: int,
    height: int,
    microns_per_pixel: float,
    encode_frame: Callable[[int, int], bytes],
) -> Path:
    """Write one pyramid level. `encode_frame(column, row)` returns a tile's JPEG."""
    positions = [(x, y) for y in range(math.ceil(height / TILE_PX)) for x in range(math.ceil(width / TILE_PX))]
    series_uid = derive_uid(metadata.study.uid, metadata.container, metadata.scanned_at)
    spacing_mm, kind = microns_per_pixel / 1000, ["DERIVED", "PRIMARY", "VOLUME", "NONE"]
    image = create_dataset(
        **_build_identity_attributes(metadata),
        SOPClassUID=SLIDE_CLASS,
        SOPInstanceUID=derive_uid(series_uid, str(width)),
        SeriesInstanceUID=series_uid,
        FrameOfReferenceUID=derive_uid(series_uid, "frame"),
        PositionReferenceIndicator="SLIDE_CORNER",
        Modality="SM",
        SeriesNumber=1,
        InstanceNumber=max(1, round(microns_per_pixel * 4)),
        ImageType=kind,
        Manufacturer="Simulated",
        ManufacturerModelName="Simulated",
        DeviceSerialNumber="0",
        SoftwareVersions="0",
        AcquisitionContextSequence=[],
        VolumetricProperties="VOLUME",
        SpecimenLabelInImage="NO",
        BurnedInAnnotation="NO",
        FocusMethod="AUTO",
        ExtendedDepthOfField="NO",
        DimensionOrganizationType="TILED_FULL",
        DimensionOrganizationSequence=[create_dataset(DimensionOrganizationUID=derive_uid(series_uid, "tiles"))],
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixRows=height,
        TotalPixelMatrixFocalPlanes=1,
        TotalPixelMatrixOriginSequence=[
            create_dataset(XOffsetInSlideCoordinateSystem=ORIGIN_MM[0], YOffsetInSlideCoordinateSystem=ORIGIN_MM[1])
        ],
        ImageOrientationSlide=[0, -1, 0, -1, 0, 0],
        ImagedVolumeWidth=width * spacing_mm,
        ImagedVolumeHeight=height * spacing_mm,
        ImagedVolumeDepth=4.0,
        SharedFunctionalGroupsSequence=[
            create_dataset(
                PixelMeasuresSequence=[create_dataset(PixelSpacing=[f"{spacing_mm:.8g}"] * 2, SliceThickness=0.004)],
                WholeSlideMicroscopyImageFrameTypeSequence=[create_dataset(FrameType=kind)],
            )
        ],
        NumberOfOpticalPaths=1,
        OpticalPathSequence=[
            create_dataset(
                OpticalPathIdentifier="1",
                IlluminationTypeCodeSequence=create_code_sequence(codes.DCM.BrightfieldIllumination),
                IlluminationColorCodeSequence=create_code_sequence(codes.SCT.FullSpectrum),
                ICCProfile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
            )
        ],
        Rows=TILE_PX,
        Columns=TILE_PX,
        NumberOfFrames=len(positions),
        SamplesPerPixel=3,
        PhotometricInterpretation="YBR_FULL_422",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        LossyImageCompression="01",
        LossyImageCompressionRatio=10,
        LossyImageCompressionMethod="ISO_10918_1",
        PixelData=encapsulate([encode_frame(*position) for position in positions]),
    )
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
    directory.mkdir(parents=True, exist_ok=True)
    image.save_as(path := directory / f"{image.SOPInstanceUID}.dcm", enforce_file_format=True)
    return path


def _build_identity_attributes(metadata: SimulatedSlideMetadata) -> dict[str, object]:
    study, patient = metadata.study, metadata.study.patient
    staining = [
        create_dataset(
            ValueType="TEXT",
            ConceptNameCodeSequence=create_code_sequence(codes.DCM.SpecimenIdentifier),
            TextValue=metadata.specimen,
        ),
        *(
            create_dataset(
                ValueType="CODE",
                ConceptNameCodeSequence=create_code_sequence(name),
                ConceptCodeSequence=create_code_sequence(value),
            )
            for name, value in [
                (codes.DCM.ProcessingType, codes.SCT.Staining),
                *((codes.SCT.UsingSubstance, stain) for stain in metadata.stains),
            ]
        ),
    ]
    specimen = create_dataset(
        SpecimenIdentifier=metadata.specimen,
        SpecimenUID=derive_uid(study.uid, metadata.specimen),
        IssuerOfTheSpecimenIdentifierSequence=[],
        SpecimenPreparationSequence=[create_dataset(SpecimenPreparationStepContentItemSequence=staining)]
        if metadata.stains
        else [],
    )
    return {
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientID": patient.id,
        "IssuerOfPatientID": patient.issuer,
        "PatientName": patient.name,
        "PatientBirthDate": patient.birth_date,
        "PatientSex": (patient.sex or "")[:1].upper(),
        "StudyInstanceUID": study.uid,
        "StudyDate": study.day,
        "StudyTime": "",
        "StudyID": "",
        "StudyDescription": study.description,
        "AccessionNumber": study.accession,
        "ReferringPhysicianName": "",
        "SeriesDescription": metadata.description,
        "AcquisitionDateTime": metadata.scanned_at,
        "ContentDate": metadata.scanned_at[:8],
        "ContentTime": metadata.scanned_at[8:],
        "ContainerIdentifier": metadata.container,
        "IssuerOfTheContainerIdentifierSequence": [],
        "ContainerTypeCodeSequence": create_code_sequence(codes.SCT.MicroscopeSlide),
        "SpecimenDescriptionSequence": [specimen],
    }
