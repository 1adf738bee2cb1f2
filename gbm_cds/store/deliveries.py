"""The outbox: one row for each file that a peer must get."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Exists, Row, func, select, update

from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.store.database import Database
from gbm_cds.store.events import build_event_insert
from gbm_cds.store.tables import deliveries, studies

_IS_WAITING = deliveries.c.state == "waiting"
_EARLIER = deliveries.alias("earlier")
MAX_RETRY_DELAY_SECONDS = 300

type DeliveryRow = Row[Any]


def _has_earlier(*conditions: ColumnElement[bool]) -> Exists:
    """Build the condition that an earlier delivery of the same study and destination meets `conditions`."""
    is_same_route = (_EARLIER.c.study_uid == deliveries.c.study_uid, _EARLIER.c.destination == deliveries.c.destination)
    return select(_EARLIER.c.id).where(*is_same_route, _EARLIER.c.id < deliveries.c.id, *conditions).exists()


@dataclass(frozen=True)
class DeliveryRepository:
    database: Database

    def list_due_deliveries(self, destination: str, limit: int, is_ordered: bool = False) -> Sequence[DeliveryRow]:
        """Return first attempts, oldest first, and then retries, longest overdue first.

        With `is_ordered`, a delivery waits for the earlier ones of the same study and patient.
        """
        now, retry_at = time.time(), deliveries.c.retry_at
        # A `retry_at` beyond the longest delay was set before the system clock was stepped back.
        is_due = (retry_at <= now) | (retry_at > now + MAX_RETRY_DELAY_SECONDS)
        query = select(deliveries).where(_IS_WAITING, deliveries.c.destination == destination, is_due)
        is_restored = select(studies.c.uid).where(studies.c.uid == deliveries.c.study_uid, studies.c.restored).exists()
        query = query.where(deliveries.c.retraction | ~is_restored)
        if is_ordered:
            query = query.where(
                ~_has_earlier(_EARLIER.c.state == "waiting", _EARLIER.c.patient_id == deliveries.c.patient_id)
            )
        return self.database.fetch_rows(query.order_by(retry_at, deliveries.c.id).limit(limit))

    def begin_attempt(self, rows: Sequence[DeliveryRow]) -> list[DeliveryRow]:
        """Record that `rows` may arrive from now on, and return those that must still be sent.

        A retraction is cancelled if none of the results that it retracts can have arrived.
        """
        selected = update(deliveries).where(deliveries.c.id.in_([row.id for row in rows]), _IS_WAITING)
        # Deliveries from release 0.1.0 record no patient.
        is_same_patient = (_EARLIER.c.patient_id == deliveries.c.patient_id) | (_EARLIER.c.patient_id == "")
        has_target = _has_earlier(~_EARLIER.c.retraction, _EARLIER.c.may_have_arrived, is_same_patient)
        with self.database.begin_transaction() as connection:
            unneeded = selected.where(deliveries.c.retraction, ~has_target).values(state="cancelled")
            for study_uid, name in connection.execute(
                unneeded.returning(*deliveries.c["study_uid", "destination"])
            ).all():
                connection.execute(
                    build_event_insert(study_uid, f"No retraction is sent to {name}, which got no results.")
                )
            started_ids = set(connection.scalars(selected.values(may_have_arrived=True).returning(deliveries.c.id)))
        return [row for row in rows if row.id in started_ids]

    def cancel_attempt(self, rows: Sequence[DeliveryRow]) -> None:
        """Undo `begin_attempt` for `rows`, which were refused or not sent."""
        if row_ids := [row.id for row in rows if not row.may_have_arrived]:
            statement = update(deliveries).where(deliveries.c.id.in_(row_ids)).values(may_have_arrived=False)
            self.database.execute_statement(statement)

    def mark_delivered(self, row: DeliveryRow) -> None:
        remaining = (
            select(deliveries.c.id).filter_by(study_uid=row.study_uid, destination=row.destination).where(_IS_WAITING)
        )
        with self.database.begin_transaction() as connection:
            statement = (
                update(deliveries).filter_by(id=row.id).values(state="delivered", attempts=row.attempts + 1, error=None)
            )
            if connection.execute(statement).rowcount and not connection.scalar(remaining.limit(1)):
                connection.execute(build_event_insert(row.study_uid, f"Everything is delivered to {row.destination}."))

    def mark_failed(self, rows: Sequence[DeliveryRow], error: str, retry_at: float) -> None:
        selected = deliveries.c.id.in_([row.id for row in rows])
        with self.database.begin_transaction() as connection:
            changed_studies = (
                select(deliveries.c.study_uid).where(selected, deliveries.c.error.is_distinct_from(error)).distinct()
            )
            for study_uid in connection.scalars(changed_studies).all():
                connection.execute(build_event_insert(study_uid, f"Delivery failed, and will be tried again: {error}"))
            values = {"attempts": deliveries.c.attempts + 1, "error": error, "retry_at": retry_at}
            connection.execute(update(deliveries).where(selected).values(values))

    def resend_report(self, issued_report: IssuedReport, actor: str) -> bool:
        """Queue the files of `issued_report` again for their destinations. Return False if it had none."""
        uid, files = issued_report.report.study_uid, issued_report.files
        selected = update(deliveries).where(deliveries.c.study_uid == uid, deliveries.c.file.in_(files))
        with self.database.begin_transaction() as connection:
            if queued := connection.execute(selected.values(state="waiting", retry_at=0)).rowcount:
                connection.execute(
                    build_event_insert(uid, f"Asked to send report {issued_report.report.number} again.", actor)
                )
        return bool(queued)

    def list_deliveries(self, study_uid: str) -> Sequence[Row[Any]]:
        return self.database.fetch_rows(select(deliveries).filter_by(study_uid=study_uid).order_by(deliveries.c.id))

    def count_backlog(self) -> Sequence[Row[Any]]:
        """The number of waiting `files` by `study_uid`, `destination` and last `error`."""
        groups = (deliveries.c.study_uid, deliveries.c.destination, deliveries.c.error)
        return self.database.fetch_rows(
            select(*groups, func.count().label("files")).where(_IS_WAITING).group_by(*groups)
        )
