"""A patient's scans and treatments over time."""

import math
from datetime import date
from typing import Literal

from gbm_cds.domain.comparison import Matrix
from gbm_cds.domain.record import Record
from gbm_cds.domain.statistics import Z_95

TreatmentKind = Literal["surgery", "radiotherapy", "chemotherapy"]
TreatmentState = Literal["untreated", "treated", "unknown"]


class Treatment(Record):
    kind: TreatmentKind
    start: str  # an ISO date, which may be partial


class ChartedScan(Record):
    day: date
    volume_ml: float | None = None  # of the FLAIR abnormality
    log_volume_error: float
    state: TreatmentState
    corrected: bool = False  # outlined by a person
    enhancing_ml: float | None = None
    study_uid: str = ""
    is_baseline: bool = False
    is_nadir: bool = False
    transform: Matrix | None = None  # from the reported MRI's coordinates to this scan's; None if unregistered

    @property
    def roles(self) -> list[str]:
        return [role for role, applies in (("baseline", self.is_baseline), ("nadir", self.is_nadir)) if applies]

    @property
    def interval_ml(self) -> tuple[float, float] | None:
        validated = self.state != "treated" and not self.corrected
        return compute_volume_interval_ml(self.volume_ml or 0, self.log_volume_error) if validated else None


def compute_volume_interval_ml(volume_ml: float, log_volume_error: float) -> tuple[float, float] | None:
    factor = math.exp(Z_95 * log_volume_error)
    return (volume_ml / factor, volume_ml * factor) if volume_ml else None
