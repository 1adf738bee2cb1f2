"""Each study's chain of reports."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json
from sqlalchemy import func, insert, select, update

from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.store.database import Database
from gbm_cds.store.events import build_event_insert
from gbm_cds.store.predictions import build_prediction_rows
from gbm_cds.store.reviews import list_review_reasons, update_review_queue
from gbm_cds.store.studies import StudyRow, build_basis_values
from gbm_cds.store.tables import deliveries, issues, predictions, studies


@dataclass(frozen=True)
class ReportRepository:
    database: Database

    def list_reports(self, study_uid: str) -> list[IssuedReport]:
        query = select(issues.c.record).filter_by(study_uid=study_uid).order_by(issues.c.number)
        return [IssuedReport.model_validate_json(record) for record in self.database.fetch_values(query)]

    def get_latest_report(self, study_uid: str) -> IssuedReport | None:
        query = select(issues.c.record).filter_by(study_uid=study_uid).order_by(issues.c.number.desc()).limit(1)
        return next(map(IssuedReport.model_validate_json, self.database.fetch_values(query)), None)

    def get_latest_number(self, study_uid: str) -> int:
        """Return the number of the study's latest report, or 0."""
        return self.database.fetch_values(select(func.max(issues.c.number)).filter_by(study_uid=study_uid))[0] or 0

    def read_latest_fields(self, study_uids: Collection[str]) -> dict[str, dict[str, Any]]:
        """Return each study's latest report as parsed JSON, which is much quicker than validating it."""
        newer = issues.alias()
        has_newer = select(newer.c.number).where(
            newer.c.study_uid == issues.c.study_uid, newer.c.number > issues.c.number
        )
        query = select(issues).where(issues.c.study_uid.in_(study_uids), ~has_newer.exists())
        return {row.study_uid: from_json(row.record)["report"] for row in self.database.fetch_rows(query)}

    def add_report(
        self,
        row: StudyRow,
        issued_report: IssuedReport,
        basis: str,
        routes: Mapping[str, Sequence[str]],
        *,
        awaits_acceptance: bool = False,
    ) -> bool:
        """Queue each destination's files, and cancel what they supersede. False if the study has since changed."""
        report, is_study = issued_report.report, deliveries.c.study_uid == row.uid
        retraction = bool(report.withdrawn)
        with self.database.begin_transaction() as connection:
            unchanged = update(studies).where(studies.c.uid == row.uid, studies.c.revision == row.revision)
            if not connection.execute(unchanged.values(build_basis_values(basis, issued_report.sources))).rowcount:
                return False
            connection.execute(
                insert(issues).values(study_uid=row.uid, number=report.number, record=issued_report.model_dump_json())
            )
            if prediction_values := build_prediction_rows(issued_report):
                connection.execute(insert(predictions), prediction_values)
            update_review_queue(connection, row.uid, list_review_reasons(report, awaits_acceptance=awaits_acceptance))
            superseded = (
                deliveries.c.state == "waiting",
                ~deliveries.c.retraction,
                deliveries.c.file.not_in(issued_report.files),
            )
            connection.execute(update(deliveries).where(is_study, *superseded).values(state="cancelled"))
            queued = {
                (delivery.destination, delivery.file)
                for delivery in connection.execute(select(deliveries).where(is_study))
            }
            rows = [
                {
                    "study_uid": row.uid,
                    "number": report.number,
                    "patient_id": report.patient_id,
                    "destination": destination,
                    "file": file,
                    "retraction": retraction,
                }
                for destination, files in routes.items()
                for file in files
                if (destination, file) not in queued
            ]
            if rows:
                connection.execute(insert(deliveries), rows)
            text = f"Withdrew the results: {report.withdrawn}" if retraction else f"Issued report {report.number}."
            connection.execute(build_event_insert(row.uid, text))
        return True
