"""The time since diagnosis and surgery, as far as a prognosis depends on it."""

from dataclasses import dataclass
from datetime import date

from gbm_cds.domain.dates import DAYS_PER_YEAR, AssessmentTime, get_date_range
from gbm_cds.prognosis.eligibility import Facts

DAYS_PER_MONTH = DAYS_PER_YEAR / 12


@dataclass(frozen=True)
class ElapsedMonths:
    """Whole months since an event, so that one more day of follow-up doesn't change a report.

    The defaults are a patient at the event itself. A partial date gives a least and a most.
    """

    since: str = ""
    min_survived: int = 0
    max_survived: int = 0
    until_today: int = 0

    @property
    def conditioning_notes(self) -> tuple[str, ...]:
        months = f"{self.min_survived} month{'s' * (self.min_survived > 1)}"
        return (f"Given that the patient has lived {months} since first diagnosis.",) if self.min_survived else ()

    @classmethod
    def from_partial_date(cls, partial_date: str, moment: AssessmentTime) -> ElapsedMonths:
        first, last = get_date_range(partial_date)
        alive_on = moment.alive_on or first
        return cls(
            partial_date[:10],
            _count_months(last, alive_on),
            _count_months(first, alive_on),
            _count_months(last, moment.today),
        )


@dataclass(frozen=True)
class SurvivalTimeline:
    exclusion_reason: str = ""  # why no prognosis is given at all
    diagnosis: ElapsedMonths = ElapsedMonths()
    surgery: ElapsedMonths | None = ElapsedMonths()  # None if its date is unknown

    @property
    def notes(self) -> tuple[str, ...]:
        since = self.diagnosis.since
        return (f"Counted from first diagnosis ({since}), with the facts of that time.",) if since else ()


# A table's row is a patient at diagnosis, whatever its outcome columns say.
AT_DIAGNOSIS = SurvivalTimeline()


def build_survival_timeline(facts: Facts, moment: AssessmentTime) -> SurvivalTimeline:
    if "death_date" in facts or facts.get("dead") == "yes":
        return SurvivalTimeline("The patient has died.")
    if "recurrence_date" in facts:
        return SurvivalTimeline(
            f"The tumour has recurred ({facts['recurrence_date']}); the models cover first diagnosis only."
        )
    if "diagnosis_date" not in facts:
        return SurvivalTimeline("The date of first diagnosis is unknown, and survival is counted from it.")
    if get_date_range(str(facts["diagnosis_date"]))[0] > moment.today:
        return SurvivalTimeline(
            f"The date of first diagnosis, {facts['diagnosis_date']}, is later than this assessment."
        )
    surgery = ElapsedMonths.from_partial_date(str(facts["surgery_date"]), moment) if "surgery_date" in facts else None
    return SurvivalTimeline("", ElapsedMonths.from_partial_date(str(facts["diagnosis_date"]), moment), surgery)


def _count_months(start: date, end: date) -> int:
    return max(0, int((end - start).days / DAYS_PER_MONTH))
