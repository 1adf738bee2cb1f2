"""Queries for a patient's chart, studies and analyses in the store."""

from collections.abc import Iterable, Set

from gbm_cds.domain.analysis import Analysis
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.identity import is_chart_patient
from gbm_cds.patients.patient_feed import get_patient_feed
from gbm_cds.store.store import Store
from gbm_cds.store.studies import StudyRow


def load_chart(patient: Patient, store: Store, rules: Hl7Rules, excluded_ids: Set[int] = frozenset()) -> Chart:
    return load_chart_and_entries(patient, store, rules, excluded_ids)[0]


def load_chart_and_entries(
    patient: Patient, store: Store, rules: Hl7Rules, excluded_ids: Set[int] = frozenset()
) -> tuple[Chart, list[tuple[Patient, Fact]]]:
    """Return the chart of `patient`, without the messages of `excluded_ids`, and its entered facts.

    Each entered fact comes with the patient ID that it is filed under.
    """
    feed = get_patient_feed(patient.id, store, rules)
    chart = feed.build_chart(patient, excluded_ids)
    # An entry that names no issuer is for the patient of that ID, whoever else has the ID.
    unambiguous_chart = chart.model_copy(update={"namesakes": ()})
    entered_facts = [
        (filed_patient, fact)
        for filed_patient, fact in store.entered_facts.list_facts(feed.patient_ids)
        if is_chart_patient(unambiguous_chart, filed_patient, rules)
    ]
    if entered_facts:
        chart = feed.build_chart(patient, excluded_ids, tuple(fact for _, fact in entered_facts))
    return chart, entered_facts


def find_related_studies(row: StudyRow, chart: Chart, store: Store, rules: Hl7Rules) -> list[StudyRow]:
    return [
        related_row
        for related_row in find_patient_studies(row.study.patient, chart, store, rules)
        if related_row.uid != row.uid
    ]


def find_patient_studies(patient: Patient, chart: Chart, store: Store, rules: Hl7Rules) -> list[StudyRow]:
    """Return the studies of `patient`, under the same ID or a merged one, except withdrawn and held studies."""
    rows = store.studies.list_patient_studies(store.messages.find_linked_ids([patient.id]))
    namesakes = {row.study.patient for row in rows}
    return [
        row
        for row in rows
        if not row.withdrawn and row.state != "held" and is_chart_patient(chart, row.study.patient, rules, namesakes)
    ]


def get_analyses(rows: Iterable[StudyRow]) -> tuple[Analysis, ...]:
    """Return the analyses of `rows`, except those computed while the study belonged to another patient."""
    return tuple(
        row.parsed_analysis
        for row in rows
        if row.parsed_analysis and row.parsed_analysis.study.patient.id == row.patient_id
    )
