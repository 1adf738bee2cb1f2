"""Which model version said what in each report, in service or in shadow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, func, select

from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.store.database import Database
from gbm_cds.store.tables import issues, predictions, studies


def build_prediction_rows(issued_report: IssuedReport) -> list[dict[str, Any]]:
    report = issued_report.report
    rows = {
        (finding.name, finding.model.name, finding.model.version): {"value": finding.number, "reported": reported}
        for reported, findings in ((False, issued_report.shadow), (True, report.findings))
        for finding in findings
        if finding.model and finding.number is not None
    }
    return [
        {"study_uid": report.study_uid, "number": report.number, "finding": name, "model": model, "version": version}
        | row
        for (name, model, version), row in rows.items()
    ]


@dataclass(frozen=True)
class PredictionRepository:
    database: Database

    def list_predictions(self, model: str, version: str) -> Sequence[Row[Any]]:
        """Oldest first, each with its study's `accession`, and whether its report is the `current` one."""
        latest = select(func.max(issues.c.number)).where(issues.c.study_uid == studies.c.uid).scalar_subquery()
        query = select(predictions, studies.c.accession, (predictions.c.number == latest).label("current"))
        query = query.join_from(predictions, studies).where(predictions.c.model == model)
        return self.database.fetch_rows(query.where(predictions.c.version == version).order_by(predictions.c.id))
