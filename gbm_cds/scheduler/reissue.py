"""Decides whether the inputs of a study's latest report have changed. A new model or rule is not an input."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from gbm_cds.domain.analysis import Case
from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.domain.sources import SourceStudies, describe_source, list_sources
from gbm_cds.domain.treatment_timeline import TreatmentTimeline
from gbm_cds.findings.rano.periods import find_surgery_between
from gbm_cds.patients.chart_summary import compute_chart_digest
from gbm_cds.patients.treatment import list_treatments
from gbm_cds.patients.treatment_timeline import build_treatment_timeline
from gbm_cds.store.studies import StudyRow


@dataclass(frozen=True)
class ReportInputs:
    """The current inputs of the study in `row`. `related_rows` are the patient's other studies."""

    row: StudyRow
    case: Case
    related_rows: Sequence[StudyRow]

    @cached_property
    def basis(self) -> str:
        """The hash of the study's analysis, the digest of the chart, and after a colon the chart's revision."""
        return f"{self._analysis_hash}{compute_chart_digest(self.case.chart)}:{self.row.chart_revision}"

    @cached_property
    def sources(self) -> SourceStudies:
        return list_sources(self.case)

    def requires_reissue(self, latest: IssuedReport) -> bool:
        """A wrong report is always reissued; an incomplete one only if it is the patient's current report."""
        if not self.row.reported_basis.startswith(self._analysis_hash) or self._has_invalid_source():
            return True
        is_chart_changed = self._is_chart_changed()
        if self._has_later_report():
            return is_chart_changed and (self._has_corrected_fact(latest) or self._has_invalid_comparison(latest))
        return is_chart_changed or self._has_late_source()

    @cached_property
    def _analysis_hash(self) -> str:
        # The stored text, since serializing it again would add the defaults of fields from a later release.
        is_stored = self.row.analysis and self.row.analysed_revision == self.row.image_revision
        return _hash_text(str(self.row.analysis) if is_stored else self.case.analysis.model_dump_json())

    def _is_chart_changed(self) -> bool:
        """A digest that differs with no new revision is the work of an edited rule or an upgrade."""
        reported_hashes, _, reported_revision = self.row.reported_basis.partition(":")
        return (
            int(reported_revision or 0) != self.row.chart_revision and self.basis.partition(":")[0] != reported_hashes
        )

    def _has_invalid_source(self) -> bool:
        """Return whether a recorded source was withdrawn, corrected, or assigned to another patient."""
        return not set(self.row.parsed_sources) <= {describe_source(analysis) for analysis in self.case.others}

    def _has_late_source(self) -> bool:
        """Return whether a study from the period that the report covers arrived after the report."""
        recorded = self.row.parsed_sources
        last_day = max(day or date.min for day in (self.case.analysis.study.day, *(study.day for study in recorded)))
        new_uids = {row.uid for row in self.related_rows if row.triggers_reissue} - {study.uid for study in recorded}
        return any(study.uid in new_uids and (study.day or date.max) <= last_day for study in self.sources)

    def _has_later_report(self) -> bool:
        """Return whether a later study of the same kinds gets a report, which then carries the patient's new facts."""
        analysis, reported_uids = self.case.analysis, {row.uid for row in self.related_rows if row.wanted}
        return any(
            related.study.uid in reported_uids
            and related.sort_key > analysis.sort_key
            and related.kinds >= analysis.kinds
            for related in self.case.others
        )

    def _has_corrected_fact(self, latest: IssuedReport) -> bool:
        current_values, reported_values = self.case.chart.values, latest.chart.values
        names = reported_values.keys() & latest.report.facts.keys()
        is_treatment_retracted = not set(latest.report.treatments) <= set(list_treatments(self.case.chart))
        return is_treatment_retracted or any(current_values.get(name) != reported_values[name] for name in names)

    def _has_invalid_comparison(self, latest: IssuedReport) -> bool:
        days = [scan.day for scan in latest.report.scans]
        return len(days) > 1 and has_changed_baseline(
            days[0], days[-1], *map(build_treatment_timeline, (latest.chart, self.case.chart))
        )


def has_changed_baseline(first_day: date, last_day: date, before: TreatmentTimeline, after: TreatmentTimeline) -> bool:
    """Return whether the timelines differ in a chosen baseline or a surgery from `first_day` to `last_day`."""

    def list_resets(timeline: TreatmentTimeline) -> tuple[list[str], str | None]:
        chosen_days = [day for day in timeline.baseline_dates if first_day <= get_date_range(day)[0] <= last_day]
        return chosen_days, find_surgery_between(first_day, last_day, timeline)

    return list_resets(before) != list_resets(after)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
