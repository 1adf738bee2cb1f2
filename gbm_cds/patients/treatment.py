"""A patient's treatments, and the treatment state on a given day. A chart without treatment facts gives "unknown"."""

from datetime import date, timedelta

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.growth import Treatment, TreatmentState
from gbm_cds.patients.treatment_timeline import build_treatment_timeline

# An order that calls the patient untreated is written some weeks before its scan.
STATEMENT_VALIDITY = timedelta(days=60)
# A "first" operation that finds a recurrence is only the first that we heard of.
PATHOLOGY_DELAY = timedelta(days=90)


def list_treatments(chart: Chart) -> list[Treatment]:
    """Return the start of each surgery, course of radiotherapy and course of drugs, oldest first."""
    timeline = build_treatment_timeline(chart)
    treatments = {
        *(Treatment(kind="surgery", start=surgery.date) for surgery in timeline.surgeries),
        *(
            Treatment(kind="radiotherapy", start=course.start)
            for course in timeline.radiotherapy_courses
            if course.start
        ),
        *(Treatment(kind="chemotherapy", start=course.start) for course in timeline.drug_courses),
    }
    return sorted(treatments, key=lambda treatment: (treatment.start, treatment.kind))


def get_treatment_state_on(day: date, chart: Chart) -> TreatmentState:
    statements = _list_facts(chart, "treatment")
    recurrences = _list_date_ranges(chart, "recurrence_date")
    treated_by = [
        *(get_date_range(treatment.start) for treatment in list_treatments(chart)),
        *(_list_date_ranges(chart, "diagnosis_date") if chart.values.get("diagnosis_basis") == "pathology" else ()),
        *(
            get_date_range(fact.when) if fact.when else (date.min, date.min)
            for fact in statements
            if fact.value == "treated"
        ),
        *_list_date_ranges(chart, "radiotherapy_end_date"),
        *recurrences,
    ]
    if any(last < day for _, last in treated_by):
        return "treated"
    if any(first <= day for first, _ in treated_by):  # the same day, or a date known only in part
        return "unknown"
    untreated_dates = (fact.when for fact in statements if fact.value == "untreated")
    if any(not when or day <= get_date_range(when)[0] + STATEMENT_VALIDITY for when in untreated_dates):
        return "untreated"
    first_surgery = min(_list_date_ranges(chart, "surgery_date"), default=None)
    if first_surgery and all(first > first_surgery[1] + PATHOLOGY_DELAY for first, _ in recurrences):
        return "untreated"
    return "unknown"


def _list_facts(chart: Chart, name: str) -> list[Fact]:
    return [
        fact for fact in (*chart.history, *chart.facts.values(), *chart.conflicts.get(name, ())) if fact.name == name
    ]


def _list_date_ranges(chart: Chart, name: str) -> list[tuple[date, date]]:
    return [get_date_range(str(fact.value)) for fact in _list_facts(chart, name)]
