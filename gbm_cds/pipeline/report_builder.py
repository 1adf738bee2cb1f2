"""Builds a report and all of its output files from a case. Used by both the daemon and `analyse`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from PIL import Image

from gbm_cds.config.loader import Configuration
from gbm_cds.domain.analysis import Case
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.findings import Report
from gbm_cds.domain.issued_report import ORU_KIND, Artifact, IssuedReport
from gbm_cds.domain.report_changes import describe_changes
from gbm_cds.domain.review import Review
from gbm_cds.domain.sources import list_sources
from gbm_cds.findings.scan_history import select_scan_analyses
from gbm_cds.mri.comparison.scan_comparison import compare_scans
from gbm_cds.patients.chart_summary import get_current_patient_id
from gbm_cds.pipeline.assessment import assess_case, compute_shadow_findings
from gbm_cds.reports.dicom.secondary_capture import build_secondary_captures
from gbm_cds.reports.dicom.series import OutputSeries, create_reference_dataset, read_study_header
from gbm_cds.reports.dicom.series_writer import ResultSeriesWriter
from gbm_cds.reports.document.page import load_fonts
from gbm_cds.reports.document.summary import render_summary
from gbm_cds.reports.output_writer import OutputContext
from gbm_cds.reports.writers import list_writers


@dataclass(frozen=True)
class ReportBuilder:
    """Writes one study's reports to `directory`; `previous` is its latest issued report."""

    configuration: Configuration
    directory: Path
    previous: IssuedReport | None = None
    min_number: int = 1  # above the numbers that may have been used since a restored backup was made

    def build_report(
        self, case: Case, get_result_directory: Callable[[str], Path], review: Review | None = None
    ) -> IssuedReport | None:
        """Return the next report for `case`, or None if its content equals that of `previous`.

        `get_result_directory` maps a study UID to its results. With `review`, the report repeats the findings of
        `previous`, which the reviewer accepted, whatever today's rules and models would give.
        """
        rules, analysis = self.configuration.rules, case.analysis
        case = case.model_copy(
            update={"compared_scans": compare_scans(select_scan_analyses(case), get_result_directory)}
        )
        report = (
            self._build_accepted_report(review)
            if review
            else assess_case(case, rules, _get_local_time(), self._next_number)
        )
        if (previous := self.previous) and not review:
            if report.has_same_content(previous.report) and get_current_patient_id(
                previous.chart
            ) == get_current_patient_id(case.chart):
                return None
            if report.number == previous.report.number + 1:  # after a restore, the report before it is unknown
                changes = describe_changes(previous.report, report, previous.sources, list_sources(case))
                report = report.model_copy(update={"changes": changes})
        results = self._create_results(report, Path(analysis.sample_path)) if analysis.sample_path else None
        context = self._create_context(report, case.chart, results)
        issued_report = _write_outputs(replace(context, case=case, get_result_directory=get_result_directory))
        return issued_report.model_copy(
            update={"shadow": tuple(compute_shadow_findings(case, rules, report.issued_at))}
        )

    def build_withdrawal(self, reason: str, sent_files: Sequence[str]) -> IssuedReport:
        """Return a withdrawal addressed to the patient of `previous`, with a rejection note for `sent_files`."""
        assert self.previous
        identity = self.previous.report.model_dump(
            include={"patient_id", "issuer", "study_uid", "study_date", "accession", "moment"}
        )
        conclusion = (f"WITHDRAWN. Disregard every earlier report on this study. {reason}",)
        report = Report(
            **identity, number=self._next_number, issued_at=_get_local_time(), withdrawn=reason, conclusion=conclusion
        )
        context = self._create_context(report, self.previous.chart, self._create_results(report, None))
        return _write_outputs(replace(context, withdrawn_files=sent_files))

    @property
    def _next_number(self) -> int:
        return max(self.previous.report.number + 1 if self.previous else 1, self.min_number)

    def _build_accepted_report(self, review: Review) -> Report:
        assert self.previous
        accepted = self.previous.report
        conclusion = accepted.conclusion[1:] if accepted.review else accepted.conclusion
        numbering = {"number": self._next_number, "issued_at": _get_local_time(), "changes": ()}
        return accepted.model_copy(update=numbering | {"review": review, "conclusion": (review.statement, *conclusion)})

    def _create_results(self, report: Report, image_path: Path | None) -> ResultSeriesWriter:
        """Create the DICOM result set with the study header of `image_path`, or of an earlier result if retention has
        removed the images.
        """
        if not (image_path and image_path.exists()):
            if not (self.previous and self.previous.series):
                raise InvalidInputError("The study's images have been removed from here; send it again.")
            image_path = self.directory / self.previous.series[-1].files[0]
        return ResultSeriesWriter(self.directory, read_study_header(image_path), report, self.previous)

    def _create_context(self, report: Report, chart: Chart, results: ResultSeriesWriter | None) -> OutputContext:
        configuration = self.configuration
        return OutputContext(
            report=report,
            chart=chart,
            summary=render_summary(report, configuration.summary_template),
            settings=configuration.settings,
            page_template=configuration.page_template,
            directory=self.directory,
            previous=self.previous,
            results=results,
        )


def _write_outputs(context: OutputContext) -> IssuedReport:
    writers, artifacts = list_writers(), {}
    for writer in writers:
        is_enabled = writer.is_default or writer.kind in context.settings.requested_results
        if is_enabled and (files := tuple(writer.write_artifacts(context))):
            artifacts[writer.kind] = Artifact(kind=writer.kind, media_type=writer.media_type, files=files)
    message = artifacts.pop(ORU_KIND, None)
    return IssuedReport(
        report=context.report,
        summary=context.summary,
        chart=context.chart,
        series=tuple(context.results.series) if context.results else (),
        message_file=message.files[0] if message else None,
        other_artifacts=tuple(artifacts.values()),
        optional_kinds=tuple(writer.kind for writer in writers if not writer.is_default),
        order_number=context.order_number,
    )


def preload_resources() -> None:
    """Load the writers, the fonts and highdicom's IOD tables, so that the first report is not delayed."""
    load_fonts()
    list_writers()
    next(
        build_secondary_captures(
            OutputSeries(create_reference_dataset(*["2.25.1"] * 4), 1, "", _get_local_time()),
            [Image.new("RGB", (2, 2))],
        )
    )


def _get_local_time() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)
