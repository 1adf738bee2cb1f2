"""Validate the facts that a person types into the console or imports from a table."""

from collections.abc import Iterable, Sequence
from datetime import date

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import is_before, is_partial_date
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import FACT_DEFINITIONS, Fact, FactValue
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.chart_builder import MANUAL_ENTRY_RULE
from gbm_cds.patients.chart_summary import describe_impossible_dates
from gbm_cds.patients.fact_resolution import is_laboratory_result
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.patient_feed import get_patient_feed
from gbm_cds.patients.patient_records import find_patient_studies, load_chart_and_entries
from gbm_cds.store.store import Store

_FIRST_COURSE_DOSE = "radiotherapy_dose_gy"  # the one timeline fact that needs no date


def create_entered_fact(name: str, value: FactValue, as_of: str, source: str) -> Fact:
    """`as_of` dates an event or a treatment state. Without it, `value` is that at first diagnosis."""
    if not (definition := FACT_DEFINITIONS.get(name)):
        raise InvalidInputError(f"There is no fact named {name[:40]!r}; choose one of {', '.join(FACT_DEFINITIONS)}.")
    value = definition.parse_value(str(value))
    if definition.resolution == "treatment_state":
        as_of = as_of or date.today().isoformat()
    elif as_of and definition.scope != "event":
        raise InvalidInputError(
            f"Only the treatment state and events take a date of their own (`as_of`), and {name} is neither."
        )
    elif (
        not as_of
        and definition.resolution == "timeline_only"
        and definition.value_type != "date"
        and name != _FIRST_COURSE_DOSE
    ):
        raise InvalidInputError(f"{definition.title} needs the date on which it held.")
    if as_of and not is_partial_date(as_of):
        raise InvalidInputError(f"The day must be written as 2024-03-14, 2024-03 or 2024, not {as_of[:40]!r}.")
    is_date = definition.value_type == "date"
    fact = Fact(name=name, value=value, when=str(value) if as_of and is_date else as_of, source=source)
    if fact.event_date and is_before(date.today().isoformat(), fact.event_date):
        raise InvalidInputError(
            f"{definition.title} must have a date that is not in the future, not {fact.event_date}."
        )
    return fact


def create_manual_fact(name: str, value: FactValue, as_of: str, actor: str, chart: Chart) -> Fact:
    """The fact overrules the results that `chart` holds now, and yields to any that come later."""
    known_results = {fact.result_key for fact in chart.history if fact.name == name and is_laboratory_result(fact)}
    fields = {"status": "corrected", "rule": MANUAL_ENTRY_RULE, "origin": "manual"}
    fact = create_entered_fact(name, value, as_of, actor)
    return fact.model_copy(update={**fields, "known_results": tuple(sorted(known_results))})


def require_possible_dates(patient: Patient, facts: Sequence[Fact], store: Store, rules: Hl7Rules) -> None:
    """Raise InvalidInputError if `facts` would put an event before the birth of `patient`, or after the death."""
    if not any(fact.event_date for fact in facts):
        return
    chart, entries = load_chart_and_entries(patient, store, rules)
    rows = find_patient_studies(patient, chart, store, rules)
    scan_dates = [row.study.day for row in rows if row.study.day and row.parsed_analysis and row.parsed_analysis.mri]
    birth_dates = (candidate.birth_date for candidate in (chart.patient, *(row.study.patient for row in rows)))
    patient = patient.model_copy(update={"birth_date": next(filter(None, birth_dates), None)})
    feed = get_patient_feed(patient.id, store, rules)

    def list_problems(entered_facts: Iterable[Fact]) -> list[str]:
        latest_facts = {fact.entry_key: fact for fact in entered_facts}
        return describe_impossible_dates(feed.build_chart(patient, set(), tuple(latest_facts.values())), scan_dates)

    stored_facts = [fact for _, fact in entries]
    known_problems = list_problems(stored_facts)
    if problems := [problem for problem in list_problems([*stored_facts, *facts]) if problem not in known_problems]:
        raise InvalidInputError(f"{problems[0]} Nothing was entered; correct the date.")
