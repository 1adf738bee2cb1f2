"""What the headers of a study's DICOM objects say, in the few fields that planning needs."""

from datetime import date
from operator import not_
from typing import Literal

from pydantic import Field

from gbm_cds.domain.patient import Patient
from gbm_cds.domain.record import Record
from gbm_cds.domain.sequences import SequenceName

Vector = tuple[float, float, float]

MR_CLASSES = (
    "1.2.840.10008.5.1.4.1.1.4",  # MR Image
    "1.2.840.10008.5.1.4.1.1.4.1",  # Enhanced MR Image
    "1.2.840.10008.5.1.4.1.1.4.4",  # Legacy Converted Enhanced MR Image
)
SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
SEGMENTATION_CLASS = "1.2.840.10008.5.1.4.1.1.66.4"
LABEL_MAP_CLASS = "1.2.840.10008.5.1.4.1.1.66.7"
STRUCTURE_SET_CLASS = "1.2.840.10008.5.1.4.1.1.481.3"
ANNOTATION_CLASS = "1.2.840.10008.5.1.4.1.1.91.1"
INPUT_CLASSES = (*MR_CLASSES, SLIDE_CLASS, SEGMENTATION_CLASS, LABEL_MAP_CLASS, STRUCTURE_SET_CLASS, ANNOTATION_CLASS)


class Study(Record):
    uid: str
    patient: Patient
    day: date | None = None
    accession: str = ""
    description: str = ""


class Plane(Record):
    """Where one MR image lies in the patient, in millimetres."""

    frame: int | None  # counted from 1 in a multi-frame object
    position: Vector
    along_row: Vector
    along_column: Vector
    row_spacing_mm: float
    column_spacing_mm: float
    echo_ms: float | None = None
    # Only where the frames of one object differ in type, as Dixon's water and fat do.
    frame_type: tuple[str, ...] = Field(default=(), exclude_if=not_)


class Acquisition(Record):
    rows: int
    columns: int
    planes: tuple[Plane, ...]
    repetition_ms: float | None = None
    inversion_ms: float | None = None
    scanning_sequence: tuple[str, ...] = ()
    contrast_agent: str = ""
    number: int = 0
    is_weighted_image: bool = True  # False for a colour image, or a map in physical units


class SegmentHeader(Record):
    number: int
    label: str
    automatic: bool
    algorithm_name: str = Field(default="", exclude_if=not_)


class SlideHeader(Record):
    """One file of a whole-slide image: a level of the pyramid, or a part of one."""

    container: str = ""
    specimen: str = ""
    specimen_uid: str = ""
    frame_of_reference: str = ""
    preparation: tuple[str, ...] = ()  # descriptions, fixative and embedding, in the header's words
    stains: tuple[str, ...] = ()
    acquired_at: str = ""
    in_colour: bool
    width: int
    height: int
    microns_per_pixel: tuple[float, float] | None = None  # between rows, between columns
    origin_mm: tuple[float, float] = (0, 0)
    orientation: tuple[float, ...] = ()
    tiling: str = ""  # TILED_FULL, TILED_SPARSE, or unstated
    frames: int
    frames_when_full: int
    concatenation: str = ""
    part: int = 1
    parts: int | None = None


class Instance(Record):
    uid: str
    sop_class: str
    study: Study
    series_uid: str
    modality: str = ""
    body_part: str = ""
    series_number: int = 0
    series_description: str = ""
    number: int = 0
    made_at: str = ""  # DICOM date and time, which sort as text
    image_type: tuple[str, ...] = ()
    acquisition: Acquisition | None = None
    slide: SlideHeader | None = None
    segments: tuple[SegmentHeader, ...] = ()  # of a segmentation, or the groups of a slide annotation
    referenced_series: tuple[str, ...] = ()
    frame_of_reference: str = Field(default="", exclude_if=not_)
    assigned: SequenceName | Literal["other"] | None = None  # by a person, over what the rules recognise
    path: str = ""  # empty for a class that no analysis reads, whose content isn't kept
    digest: str = ""
