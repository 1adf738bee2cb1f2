"""What a patient's diagnosis implies for the assessment of response."""

from collections.abc import Mapping

from gbm_cds.domain.comparison import ResponseRegion
from gbm_cds.domain.dates import count_days_between
from gbm_cds.domain.facts import FactValue
from gbm_cds.domain.treatment_timeline import Surgery, TreatmentTimeline

# A pathology report is dated up to this long after the surgery that gave its tissue.
MAX_PATHOLOGY_DELAY_DAYS = 30


def select_primary_region(facts: Mapping[str, FactValue]) -> ResponseRegion:
    """Return the region that always counts. Where that is the FLAIR abnormality, any enhancement counts beside it."""
    is_high_grade = facts.get("diagnosis") == "glioblastoma" or facts.get("grade") == 4
    is_enhancing = is_high_grade and facts.get("idh") != "mutant" and facts.get("enhancement") != "no"
    return "enhancing" if is_enhancing else "flair"


def add_diagnostic_surgery(timeline: TreatmentTimeline, facts: Mapping[str, FactValue]) -> TreatmentTimeline:
    """A diagnosis from tissue shows that there was a surgery, whether or not `timeline` has it."""
    if facts.get("diagnosis_basis") != "pathology" or "diagnosis_date" not in facts:
        return timeline
    day = str(facts["diagnosis_date"])[:10]
    if any(count_days_between(surgery.date, day) <= MAX_PATHOLOGY_DELAY_DAYS for surgery in timeline.surgeries):
        return timeline
    surgeries = sorted((*timeline.surgeries, Surgery(date=day)), key=lambda surgery: surgery.date)
    return timeline.model_copy(update={"surgeries": tuple(surgeries)})
