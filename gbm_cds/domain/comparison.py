"""A patient's scans after registration, with their lesions matched across dates."""

import math
from datetime import date
from typing import Literal

from gbm_cds.domain.record import Record
from gbm_cds.domain.sequences import SequenceName

type Point = tuple[float, float, float]  # LPS patient coordinates in millimetres
type Matrix = tuple[tuple[float, ...], ...]  # the rows of a 4x4 homogeneous transform

ResponseRegion = Literal["enhancing", "flair"]
REGION_SEQUENCES: dict[ResponseRegion, SequenceName] = {"flair": "flair", "enhancing": "t1c"}
REGION_TITLES: dict[ResponseRegion, str] = {"enhancing": "enhancing tumour", "flair": "FLAIR abnormality"}

RESPONSE_CATEGORIES = {
    "baseline": "baseline",
    "complete_response": "complete response",
    "partial_response": "partial response",
    "minor_response": "minor response",
    "stable_disease": "stable disease",
    "preliminary_progression": "preliminary progression",
    "progressive_disease": "progressive disease",
}

LesionStatus = Literal["new", "grown", "stable", "shrunk", "gone", "merged", "split", "not_compared", "not_outlined"]
LESION_STATUS_LABELS = {"not_compared": "", "not_outlined": "not outlined, but not seen to be gone"}


class Caliper(Record):
    start: Point
    end: Point

    @property
    def length_mm(self) -> float:
        return math.dist(self.start, self.end)


class TrackedLesion(Record):
    """One connected component. Its coordinates are those of the series on which it was segmented."""

    volume_ml: float
    long_axis: Caliper
    short_axis: Caliper
    slice_count: int
    number: int = 0  # the same in every scan that shows this lesion
    tracking_uid: str = ""
    matches: dict[str, tuple[int, ...]] = {}  # by earlier study UID, the indices of the lesions that it overlaps
    absent_from: tuple[str, ...] = ()  # earlier studies whose image shows nothing at its position
    missed_in: tuple[str, ...] = ()  # later studies that don't segment it, though their image doesn't show it gone

    @property
    def diameter_product_mm2(self) -> float:
        return self.long_axis.length_mm * self.short_axis.length_mm


class RegionExtent(Record):
    """One region of one scan."""

    volume_ml: float
    lesions: tuple[TrackedLesion, ...] = ()  # largest first
    slice_spacing_mm: float = 1
    slice_normal: Point = (0, 0, 1)  # in the current study's coordinates
    model_checksum: str = ""  # empty for a person's segmentation


class ComparedScan(Record):
    study_uid: str
    day: date
    regions: dict[ResponseRegion, RegionExtent]  # those that were measured
    sequences: tuple[str, ...] = ()
    transform: Matrix | None = None  # from the current study's coordinates to this one's; None if registration failed


class LesionSize(Record):
    day: date
    volume_ml: float
    long_diameter_mm: float
    perpendicular_diameter_mm: float


class LesionTrack(Record):
    """One row of a report's lesion table."""

    region: ResponseRegion
    number: int
    tracking_uid: str
    status: LesionStatus  # against the previous comparable scan
    is_measurable: bool
    sizes: tuple[LesionSize, ...]  # oldest first, for each scan that shows the lesion
    position: Point  # in the current scan
    long_axis: Caliper | None = None  # in the current scan
    short_axis: Caliper | None = None

    @property
    def status_label(self) -> str:
        return LESION_STATUS_LABELS.get(self.status, self.status)

    @property
    def label(self) -> str:
        return f"{self.region[0].upper()}{self.number}"


class FollowUp(Record):
    """What a report's comparison rests on."""

    region: ResponseRegion  # the one that decided the response category
    days: tuple[date, ...]  # of the scans in the lesion table, oldest first
    lesions: tuple[LesionTrack, ...] = ()  # the most significant first
    reference_study_uid: str = ""  # the earlier scan that is shown beside the current one
