"""A patient's treatment over time. Dates are ISO text, as partial as they came; every tuple is oldest first."""

from datetime import date
from typing import Literal

from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.record import Record

ResectionExtent = Literal["gross_total", "subtotal", "biopsy"]
UNSPECIFIED_DRUG = "chemotherapy"


class Surgery(Record):
    date: str
    extent: ResectionExtent | None = None  # None if unstated, or if its sources disagree


class RadiotherapyCourse(Record):
    """At least one of `start` and `end` is known."""

    start: str | None = None
    end: str | None = None
    dose_gy: float | None = None


class DrugCourse(Record):
    drug: str  # a value of the fact `drug_start`, or UNSPECIFIED_DRUG
    start: str
    is_start_stated: bool = True  # if False, `start` is the first evidence of use, and the course may be older
    end: str | None = None  # None if no stop is recorded
    line: int = 1  # line of therapy, from 1; the drugs of one regimen share it


class SteroidDose(Record):
    """Applies from `date` until the next."""

    date: str
    dexamethasone_mg_per_day: float  # or the equivalent of another steroid; 0 once stopped


class KarnofskyScore(Record):
    date: str
    score: int


class TreatmentTimeline(Record):
    surgeries: tuple[Surgery, ...] = ()
    radiotherapy_courses: tuple[RadiotherapyCourse, ...] = ()
    drug_courses: tuple[DrugCourse, ...] = ()
    steroid_doses: tuple[SteroidDose, ...] = ()  # changes only
    karnofsky_scores: tuple[KarnofskyScore, ...] = ()  # changes only
    progression_dates: tuple[str, ...] = ()  # as clinicians or pathology recorded them
    baseline_dates: tuple[str, ...] = ()  # of the scans that a person chose as the baseline for response

    @property
    def line_start_dates(self) -> list[str]:
        """The start of each line of drug therapy."""
        return list({course.line: course.start for course in reversed(self.drug_courses)}.values())[::-1]

    def get_steroid_dose(self, day: date) -> float | None:
        """Return the daily dexamethasone dose in mg on `day`, or None if none was recorded by then."""
        doses = [dose for dose in self.steroid_doses if get_date_range(dose.date)[1] <= day]
        return doses[-1].dexamethasone_mg_per_day if doses else None

    def list_active_drugs(self, day: date) -> list[str]:
        """Return the drugs that may have been started by `day`, and have no recorded stop before it."""
        return [
            course.drug
            for course in self.drug_courses
            if get_date_range(course.start)[0] <= day and not (course.end and get_date_range(course.end)[1] < day)
        ]
