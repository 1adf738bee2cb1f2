"""The site's own glioma patients, deduplicated, with their outcomes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from gbm_cds.domain.analysis import Analysis
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.chart_builder import list_patients
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.patient_records import find_patient_studies, get_analyses, load_chart
from gbm_cds.pipeline.assessment import get_last_alive_date
from gbm_cds.prognosis.eligibility import has_glioma_diagnosis
from gbm_cds.store.store import Store
from gbm_cds.store.studies import StudyRow

# A date known only to its month is taken at its middle. One known only to its year gives no survival time.
MAX_DATE_UNCERTAINTY_DAYS = 31


@dataclass(frozen=True)
class SitePatient:
    chart: Chart
    studies: list[StudyRow]

    @property
    def analyses(self) -> list[Analysis]:
        """Oldest first."""
        return sorted(get_analyses(self.studies), key=lambda analysis: analysis.sort_key)

    @property
    def follow_up(self) -> tuple[int, bool] | None:
        """The days from first diagnosis to death or to the last sign of life, and whether the patient died."""
        facts = self.chart.values
        dead = "death_date" in facts or facts.get("dead") == "yes"
        start = self._get_date("diagnosis_date")
        end = self._get_date("death_date") if dead else get_last_alive_date(self.chart, self.analyses, date.today())
        if not (start and end and start <= end) or {"dead", "death_date"} & self.chart.conflicts.keys():
            return None
        return (end - start).days, dead

    def _get_date(self, name: str) -> date | None:
        if name not in self.chart.facts:
            return None
        first, last = get_date_range(str(self.chart.values[name]))
        return first + (last - first) / 2 if (last - first).days <= MAX_DATE_UNCERTAINTY_DAYS else None


def iterate_glioma_patients(store: Store, rules: Hl7Rules) -> Iterator[SitePatient]:
    seen_charts: set[object] = set()
    seen_studies: set[str] = set()
    for patient in _iterate_known_patients(store, rules):
        chart = load_chart(patient, store, rules)
        # A patient with two IDs has the same statements under both, and must not be on two sides of a split.
        key = (chart.name, chart.patient.birth_date, chart.history) if chart.identifier else chart.patient.id
        studies = find_patient_studies(patient, chart, store, rules)
        uids = {row.uid for row in studies}
        if has_glioma_diagnosis(chart.values) and key not in seen_charts and not uids & seen_studies:
            seen_charts.add(key)
            seen_studies |= uids
            yield SitePatient(chart, studies)


def _iterate_known_patients(store: Store, rules: Hl7Rules) -> Iterator[Patient]:
    """Those with images first, so that a chart is met together with its studies."""
    yield from dict.fromkeys(row.study.patient for row in reversed(store.studies.list_studies()) if row.patient_id)
    # An encapsulated document is not read on arrival, so its message is not yet known to concern a glioma.
    patient_ids = {*store.messages.list_relevant_ids(), *store.messages.list_ids_with_content(b"|ED|")}
    for patient_id in sorted(patient_ids):
        yield from list_patients(store.messages.list_usable_messages([patient_id]), rules)
        yield from {patient for patient, _ in store.entered_facts.list_facts([patient_id])}
