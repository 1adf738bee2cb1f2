"""Which archives have committed to storing each study's latest results."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, Select, delete, func, insert, select, update

from gbm_cds.store.database import Database
from gbm_cds.store.events import build_event_insert
from gbm_cds.store.tables import commitments, deliveries, instances, issues, studies

FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 60, 86400

_LATEST_NUMBER = (
    select(func.max(issues.c.number)).where(issues.c.study_uid == studies.c.uid).correlate(studies).scalar_subquery()
)


@dataclass(frozen=True)
class CommitmentRepository:
    database: Database

    def list_uncommitted_studies(self, destination: str) -> list[str]:
        """Return the UIDs of the studies that still have images, and whose results `destination` has not committed."""
        return self.database.fetch_values(_select_uncommitted(destination))

    def list_due_studies(self, destination: str) -> list[str]:
        """Return the uncommitted studies whose deliveries are complete, and whose last request has timed out."""
        is_waiting = _select_deliveries(destination).where(deliveries.c.state == "waiting").exists()
        is_pending = _select_current(destination).where(commitments.c.retry_at > time.time()).exists()
        return self.database.fetch_values(
            _select_uncommitted(destination).where(studies.c.settled, ~is_waiting, ~is_pending)
        )

    def save_request(self, study_uid: str, destination: str, number: int, transaction_uid: str) -> None:
        """Record that commitment of report `number` is being requested. Each repetition doubles the timeout."""
        key = {"study_uid": study_uid, "destination": destination}
        with self.database.begin_transaction() as connection:
            previous = connection.execute(select(commitments).filter_by(**key, number=number)).first()
            attempts = previous.attempts if previous else 0
            values = {
                "number": number,
                "transaction_uid": transaction_uid,
                "attempts": attempts + 1,
                "resent": bool(previous and previous.resent),
                "retry_at": time.time() + min(FIRST_RETRY_SECONDS * 2**attempts, MAX_RETRY_SECONDS),
            }
            connection.execute(delete(commitments).filter_by(**key))
            connection.execute(insert(commitments).values(**key, **values))

    def find_request(self, transaction_uid: str) -> Row[Any] | None:
        query = select(commitments).filter_by(transaction_uid=transaction_uid, committed=False)
        return next(iter(self.database.fetch_rows(query)), None)

    def save_outcome(self, request: Row[Any], missing_files: Collection[str]) -> None:
        """Mark `request` as committed, or queue `missing_files` again: once, since a person may have deleted them."""
        uid, destination = request.study_uid, request.destination
        is_current = select(studies.c.uid).where(
            studies.c.uid == uid, studies.c.withdrawn.is_(None), request.number == _LATEST_NUMBER
        )
        update_request = update(commitments).filter_by(transaction_uid=request.transaction_uid)
        with self.database.begin_transaction() as connection:
            if not connection.scalar(is_current):
                return
            if not missing_files:
                connection.execute(update_request.values(committed=True))
                text = f"{destination} has committed to storing report {request.number}."
            elif request.resent:
                text = f"{destination} still lacks {len(missing_files)} objects of report {request.number}."
            else:
                connection.execute(update_request.values(resent=True, retry_at=0))
                resend = update(deliveries).filter_by(study_uid=uid, destination=destination, state="delivered")
                connection.execute(
                    resend.where(deliveries.c.file.in_(missing_files)).values(state="waiting", retry_at=0)
                )
                text = f"{destination} lacks {len(missing_files)} objects of report {request.number}; sending again."
            connection.execute(build_event_insert(uid, text))

    def list_delivered_files(self, study_uid: str, destination: str) -> Sequence[str]:
        query = select(deliveries.c.file).filter_by(study_uid=study_uid, destination=destination, state="delivered")
        return self.database.fetch_values(query)


def _select_deliveries(destination: str) -> Select[Any]:
    return select(deliveries.c.id).where(
        deliveries.c.study_uid == studies.c.uid, deliveries.c.destination == destination
    )


def _select_current(destination: str) -> Select[Any]:
    return select(commitments.c.number).where(
        commitments.c.study_uid == studies.c.uid,
        commitments.c.destination == destination,
        commitments.c.number == _LATEST_NUMBER,
    )


def _select_uncommitted(destination: str) -> Select[Any]:
    return select(studies.c.uid).where(
        studies.c.withdrawn.is_(None),
        select(instances.c.uid).where(instances.c.study_uid == studies.c.uid).exists(),
        _select_deliveries(destination).where(deliveries.c.state == "delivered").exists(),
        ~_select_current(destination).where(commitments.c.committed).exists(),
    )
