"""The per-study workflow: plan, measure, assess, report.

Every step is idempotent and a slow step raises `StudyDeferred`, so a study restarts from the first step after any
change or crash.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gbm_cds.config.loader import Configuration
from gbm_cds.delivery.routes import Routes, get_routes, get_withdrawal_routes, list_held_destinations
from gbm_cds.domain.analysis import Analysis, Case, Task, compute_comparison_key
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.images import Instance
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.review import Review
from gbm_cds.findings.scan_history import select_scan_analyses
from gbm_cds.patients.identity import find_identity_conflict, is_report_about
from gbm_cds.patients.patient_records import find_related_studies, get_analyses, load_chart
from gbm_cds.pipeline.analysis import build_analysis
from gbm_cds.pipeline.planning import plan_study
from gbm_cds.prognosis.eligibility import has_glioma_diagnosis
from gbm_cds.scheduler import job_functions
from gbm_cds.scheduler.deferral import StudyDeferred
from gbm_cds.scheduler.job_runner import JobRunner, RetryLimitExceededError
from gbm_cds.scheduler.prior_studies import PriorStudyFetcher
from gbm_cds.scheduler.readiness import POLL_SECONDS, ReadinessChecker
from gbm_cds.scheduler.reissue import ReportInputs
from gbm_cds.scheduler.removed_images import RemovedImageResolver
from gbm_cds.scheduler.restore import UNCONFIRMED_DETAIL, RestoreChecker
from gbm_cds.store.store import Store
from gbm_cds.store.studies import StudyRow, StudyState, build_basis_values

WRONG_PATIENT_REASON = "The study has since been assigned to another patient."
REFUSED_IMAGES_DETAIL = (
    "{count} images could not be stored, as when the disk is nearly full. The analysis starts once they are sent "
    "again; `gbm-cds rerun` starts it without them."
)
PRIORS_NOT_FETCHED_NOTE = "Earlier studies could not be fetched from the PACS, so the growth findings may lack some."


class StudySettled(Exception):
    """Raised when a study reaches a terminal `state`; it is not processed again until its revision changes.

    `values` are further column values for the study's row.
    """

    def __init__(self, state: StudyState, detail: str, **values: str) -> None:
        self.state, self.detail = state, detail
        self.values = values if state == "reported" else {"reported_basis": ""} | values


@dataclass(frozen=True)
class StudyWorkflow:
    configuration: Configuration
    store: Store
    runner: JobRunner
    readiness: ReadinessChecker
    fetcher: PriorStudyFetcher

    def advance_study(self, row: StudyRow) -> None:
        """Process `row` as far as possible.

        Always raises `StudyDeferred`, `RetryLimitExceededError` or `StudySettled`.
        """
        if row.withdrawn:
            self._withdraw_reports(row, row.withdrawn)
            if row.state != "withdrawn":
                self.store.studies.invalidate_dependents(row.uid, self._find_dependent_patients(row))
            raise StudySettled("withdrawn", f"Withdrawn: {row.withdrawn}")
        self._check_restored_study(row)
        analysis = self._get_analysis(row)
        if (latest := self.store.reports.get_latest_report(row.uid)) and not is_report_about(
            latest, analysis.study.patient, self.configuration.hl7
        ):
            self._withdraw_reports(row, WRONG_PATIENT_REASON)
        if analysis.is_empty:
            self._withdraw_reports(row, " ".join(analysis.declined))
            raise StudySettled("declined", " ".join(analysis.declined))
        if not row.wanted:
            raise StudySettled("measured", "Fetched and measured for a later study's sake; it gets no report.")
        self._report_case(self._collect_inputs(row, analysis), latest)

    def _check_restored_study(self, row: StudyRow) -> None:
        """On a site that was restored from a backup, learn from the PACS what was reported on `row` after it."""
        checker = RestoreChecker(self.configuration.settings, self.store, self.runner, self.fetcher.receiver)
        if row.restored:
            if not checker.confirm_study(row.uid):
                raise StudySettled("failed", UNCONFIRMED_DETAIL, reported_basis=row.reported_basis)
        else:
            is_unchecked = row.wanted and row.min_report_number == 1 and not row.reported_basis
            if not (is_unchecked and self.store.restore.is_before_restore(row.study.day)):
                return
            if self.store.reports.get_latest_report(row.uid) or not checker.adopt_chain(row.uid):
                return
        raise StudyDeferred("analysing", "The study was compared with the PACS, after a restore.", 0)

    def _get_analysis(self, row: StudyRow) -> Analysis:
        if row.parsed_analysis and row.analysed_revision == row.image_revision:
            return row.parsed_analysis
        self.readiness.require_transfer_pause(row)
        instances, rules = (
            row.parsed_corrections.apply_to_instances(
                self.store.images.list_instances(row.uid), self.configuration.hl7
            ),
            self.configuration.rules,
        )
        if problem := find_identity_conflict(instances, self.configuration.hl7):
            self.readiness.require_quiet_period(row)
            raise StudySettled(
                "held", f"{problem} Correct the study in the PACS and send it again, or choose in the console."
            )
        if refused_count := self.store.images.count_refused(row.uid):
            raise StudySettled("failed", REFUSED_IMAGES_DETAIL.format(count=refused_count))
        if retained := RemovedImageResolver(self.runner, self.fetcher).find_retained_analysis(row, instances):
            self.store.studies.save_analysis(row, retained)
            return retained
        study_plan = plan_study(instances, rules)
        self.readiness.require_complete_study(row, study_plan)
        if study_plan.tasks:
            self._release_previous_patient(row, instances)

        def run_measurement(task: Task, key: str) -> str:
            output_directory = self.store.files.get_result_directory(row.uid) / key
            return self.runner.get_result(
                row.uid, task.kind, key, job_functions.run_measurement_job, task, rules.models, output_directory
            )

        analysis = build_analysis(row.study, instances, study_plan, rules.models, run_measurement)
        self.store.studies.save_analysis(row, analysis, self._find_dependent_patients(row, analysis))
        return analysis

    def _release_previous_patient(self, row: StudyRow, instances: Sequence[Instance]) -> None:
        """If `instances` now name another patient, correct the previous patient's reports, since measuring may fail."""
        images = (instance for instance in instances if instance.acquisition or instance.slide)
        if not (row.parsed_analysis and (image := next(images, None))):
            return
        if (latest := self.store.reports.get_latest_report(row.uid)) and not is_report_about(
            latest, image.study.patient, self.configuration.hl7
        ):
            self._withdraw_reports(row, WRONG_PATIENT_REASON)
        if row.parsed_analysis.study.patient.id != image.study.patient.id:
            self.store.studies.delete_analysis(row, self._find_dependent_patients(row))

    def _find_dependent_patients(self, row: StudyRow, new_analysis: Analysis | None = None) -> set[str]:
        """Return the patient IDs whose reports may draw on the stored analysis of `row`, or on `new_analysis`."""
        # The first analysis of a fetched study is left out, so that a backfill reissues nothing.
        analyses = (row.parsed_analysis, new_analysis if row.wanted else None)
        return self.store.messages.find_linked_ids({analysis.study.patient.id for analysis in analyses if analysis})

    def _collect_inputs(self, row: StudyRow, analysis: Analysis) -> ReportInputs:
        chart, notes = self._load_chart(row, analysis.study.patient), []
        needs_priors = analysis.mri and analysis.mri.measurement.shown_regions and has_glioma_diagnosis(chart.values)
        if needs_priors:
            try:
                self.runner.get_result(
                    row.uid, "fetch", f"earlier-{chart.patient.id}", self.fetcher.fetch_prior_studies, analysis.study
                )
            except RetryLimitExceededError:
                notes.append(PRIORS_NOT_FETCHED_NOTE)
        related_studies = find_related_studies(row, chart, self.store, self.configuration.hl7)
        if needs_priors and any(
            related_study.is_earlier_than(row) and related_study.is_being_analysed for related_study in related_studies
        ):
            raise StudyDeferred("analysing", "Measuring the patient's earlier studies.", 2 * POLL_SECONDS)
        case = Case(analysis=analysis, chart=chart, others=get_analyses(related_studies), notes=tuple(notes))
        return ReportInputs(row, case, related_studies)

    def _load_chart(self, row: StudyRow, patient: Patient) -> Chart:
        """Leave out new messages, each of which unsettles the study once it is applied, if it changes the chart."""
        new_messages = self.store.messages.list_new_messages(self.store.messages.find_linked_ids([patient.id]))
        if any(message.received_at <= row.images_changed_at for message in new_messages):
            raise StudyDeferred("analysing", "Reading the patient's messages.", POLL_SECONDS)
        return load_chart(patient, self.store, self.configuration.hl7, {message.id for message in new_messages})

    def _report_case(self, inputs: ReportInputs, latest: IssuedReport | None) -> None:
        """Issue a report if `inputs` changed since `latest`, and the content differs."""
        row, case, values = inputs.row, inputs.case, {}
        if not latest or inputs.requires_reissue(latest):
            key = f"report-{row.revision}-{latest.report.number if latest else 0}"
            self._compare_scans(row, case)
            draft = self._run_report_job(row, key, latest, case)
            self.readiness.require_quiet_period(row)
            source_uids = {source.uid for source in inputs.sources}
            self.readiness.require_quiet_sources(source for source in inputs.related_rows if source.uid in source_uids)
            values = build_basis_values(inputs.basis, inputs.sources)
            if draft:
                latest = IssuedReport.model_validate_json(draft).model_copy(update={"sources": inputs.sources})
                settings, kinds = self.configuration.settings, case.analysis.kinds
                is_held = bool(list_held_destinations(settings, kinds))
                self._save_report(row, latest, inputs.basis, get_routes(latest, settings, kinds), is_held=is_held)
        assert latest
        if review := self.store.reviews.get_acceptance(row.uid, latest.report.number):
            latest = self._issue_accepted_report(inputs, latest, review)
        raise StudySettled("reported", f"Report {latest.report.number} is current.", **values)

    def _compare_scans(self, row: StudyRow, case: Case) -> None:
        """Register the scans in the MRI worker, so that a long course delays no other patient's reissue."""
        if len(analyses := select_scan_analyses(case)) > 1:
            key = compute_comparison_key(analyses)
            arguments = (job_functions.run_comparison_job, analyses, self.store.files)
            self.runner.get_result(row.uid, "mri", key, *arguments, status="Comparing with the earlier scans.")

    def _issue_accepted_report(self, inputs: ReportInputs, accepted: IssuedReport, review: Review) -> IssuedReport:
        """Issue the findings of `accepted` again, verified by `review`."""
        row, case = inputs.row, inputs.case
        draft = self._run_report_job(row, f"accepted-{row.revision}-{review.report_number}", accepted, case, review)
        # Its inputs are those of `accepted`, which may be older than `inputs`.
        issued = IssuedReport.model_validate_json(draft).model_copy(update={"sources": row.parsed_sources})
        self._save_report(
            row, issued, row.reported_basis, get_routes(issued, self.configuration.settings, case.analysis.kinds)
        )
        return issued

    def _run_report_job(
        self, row: StudyRow, key: str, previous: IssuedReport | None, case: Case, review: Review | None = None
    ) -> str:
        arguments = (self.configuration, self.store.files, previous, case, review, row.min_report_number)
        return self.runner.get_result(row.uid, "report", key, job_functions.run_report_job, *arguments)

    def _withdraw_reports(self, row: StudyRow, reason: str) -> None:
        chain = self.store.reports.list_reports(row.uid)
        if not chain or chain[-1].report.withdrawn:
            return
        last_withdrawal_number = max((issue.report.number for issue in chain if issue.report.withdrawn), default=0)
        deliveries = [
            delivery
            for delivery in self.store.deliveries.list_deliveries(row.uid)
            if delivery.number > last_withdrawal_number
        ]
        # Also those that no archive has confirmed, since an acknowledgement can be lost.
        dicom_files = {file for issue in chain for series in issue.series for file in series.files}
        files = list(dict.fromkeys(delivery.file for delivery in deliveries if delivery.file in dicom_files))
        key, output_directory = f"withdrawal-{row.revision}", self.store.files.get_result_directory(row.uid)
        draft = self.runner.get_result(
            row.uid,
            "report",
            key,
            job_functions.run_withdrawal_job,
            self.configuration,
            output_directory,
            chain[-1],
            reason,
            files,
            row.min_report_number,
        )
        issue = IssuedReport.model_validate_json(draft)
        self._save_report(row, issue, "", get_withdrawal_routes(issue, chain, deliveries))
        raise StudyDeferred("analysing", "The earlier results are withdrawn.", 0)

    def _save_report(
        self, row: StudyRow, issue: IssuedReport, basis: str, routes: Routes, *, is_held: bool = False
    ) -> None:
        if not self.store.reports.add_report(row, issue, basis, routes, awaits_acceptance=is_held):
            raise StudyDeferred("received", "The study has changed.", 0)
