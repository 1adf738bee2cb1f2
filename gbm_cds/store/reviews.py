"""Reviewers' decisions, and the queue of reports that need a person."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Row, delete, insert, select, true

from gbm_cds.domain.findings import Report
from gbm_cds.domain.review import Review
from gbm_cds.store.database import Database
from gbm_cds.store.events import build_event_insert
from gbm_cds.store.studies import StudyRow, build_invalidation
from gbm_cds.store.tables import review_queue, reviews, studies

ReviewDecision = Literal["accepted", "rejected", "corrected"]
ReviewReason = Literal["progression", "new_lesion", "check_images", "conflict", "awaiting_acceptance"]
PROGRESSION_CATEGORIES = ("preliminary_progression", "progressive_disease")


def list_review_reasons(report: Report, *, awaits_acceptance: bool) -> list[ReviewReason]:
    """Return why `report` needs a person. With `awaits_acceptance`, a destination is held until it is accepted."""
    if report.review or report.withdrawn:
        return []
    values: dict[str, object] = {finding.name: finding.value for finding in report.findings if not finding.in_shadow}
    conditions: dict[ReviewReason, object] = {
        "progression": values.get("response_category") in PROGRESSION_CATEGORIES,
        "new_lesion": values.get("new_lesion_count"),
        "check_images": report.needs_image_review,
        "conflict": report.disagreements,
        "awaiting_acceptance": awaits_acceptance,
    }
    return [reason for reason, applies in conditions.items() if applies]


def update_review_queue(connection: Connection, study_uid: str, reasons: Sequence[ReviewReason]) -> None:
    connection.execute(delete(review_queue).filter_by(study_uid=study_uid))
    if reasons:
        connection.execute(insert(review_queue).values(study_uid=study_uid, reasons=" ".join(reasons)))


@dataclass(frozen=True)
class ReviewRepository:
    database: Database

    def accept_report(self, row: StudyRow, review: Review, actor: str) -> bool:
        """Request the verified report. Return False if the study has changed since `row` was read."""
        rating = f", with the rating {review.response_rating.replace('_', ' ')}" if review.response_rating else ""
        return self._save_decision(row, "accepted", f"Accepted report {review.report_number}{rating}.", actor, review)

    def reject_report(self, row: StudyRow, report_number: int, reason: str, actor: str) -> bool:
        """Request the withdrawal of the results. Return False if the study has changed since `row` was read."""
        description = f"Rejected report {report_number}: {reason}"
        return self._save_decision(row, "rejected", description, actor, withdrawn=f"Rejected on review: {reason}")

    def record_correction(self, row: StudyRow, description: str, actor: str) -> None:
        """Record that the segmentation of `row` was corrected, and lift a rejection."""
        lifted: dict[str, Any] = {"withdrawn": None, "reported_basis": ""} if self.is_rejected(row) else {}
        self._save_decision(row, "corrected", description, actor, require_unchanged=False, **lifted)

    def is_rejected(self, row: StudyRow) -> bool:
        return bool(row.withdrawn) and any(
            decision.withdrawn == row.withdrawn for decision in self.list_decisions(row.uid)
        )

    def get_review_reasons(self, study_uid: str) -> tuple[ReviewReason, ...]:
        values = self.database.fetch_values(select(review_queue.c.reasons).filter_by(study_uid=study_uid))
        return tuple(values[0].split()) if values else ()

    def get_acceptance(self, study_uid: str, report_number: int) -> Review | None:
        """Return the acceptance of that report, unless a later decision has replaced it."""
        decisions = self.list_decisions(study_uid)
        review = Review.model_validate_json(decisions[-1].record) if decisions and decisions[-1].record else None
        return review if review and review.report_number == report_number else None

    def is_segmentation_accepted(self, study_uid: str, measurement_key: str) -> bool:
        latest = self.list_decisions(study_uid)[-1:]
        return any(
            (decision.decision, decision.measurement_key) == ("accepted", measurement_key) for decision in latest
        )

    def list_decisions(self, study_uid: str) -> Sequence[Row[Any]]:
        """Return the decisions on a study, oldest first."""
        return self.database.fetch_rows(select(reviews).filter_by(study_uid=study_uid).order_by(reviews.c.id))

    def list_segmenter_decisions(self) -> Sequence[Row[Any]]:
        """Return the decisions on MRI segmentations, oldest first, each with its study's `patient_id`."""
        query = select(reviews, studies.c.patient_id).join_from(reviews, studies)
        return self.database.fetch_rows(query.where(reviews.c.model_version.is_not(None)).order_by(reviews.c.id))

    def _save_decision(
        self,
        row: StudyRow,
        decision: ReviewDecision,
        description: str,
        actor: str,
        review: Review | None = None,
        *,
        require_unchanged: bool = True,
        **study_values: Any,
    ) -> bool:
        mri = row.parsed_analysis.mri if row.parsed_analysis else None
        model = mri.measurement.model if mri and not mri.measurement.abstained else None
        is_unchanged = (studies.c.uid == row.uid) & (
            studies.c.revision == row.revision if require_unchanged else true()
        )
        with self.database.begin_transaction() as connection:
            if not connection.execute(build_invalidation(is_unchanged, **study_values)).rowcount:
                return False
            connection.execute(
                insert(reviews).values(
                    study_uid=row.uid,
                    at=time.time(),
                    actor=actor,
                    decision=decision,
                    record=review and review.model_dump_json(),
                    withdrawn=study_values.get("withdrawn"),
                    measurement_key=mri.key if mri and not mri.measurement.corrected_regions else None,
                    model_version=model and model.version,
                )
            )
            connection.execute(build_event_insert(row.uid, description, actor))
        return True
