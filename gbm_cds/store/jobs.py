"""Slow work on a study: its result, or how often it has failed."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, delete, insert, select, update

from gbm_cds.store.database import Database
from gbm_cds.store.tables import jobs, studies


@dataclass(frozen=True)
class JobRepository:
    database: Database

    def get_job(self, study_uid: str, key: str) -> Row[Any] | None:
        return next(iter(self.database.fetch_rows(select(jobs).filter_by(study_uid=study_uid, key=key))), None)

    def save_job(self, study_uid: str, key: str, kind: str, **outcome: Any) -> None:
        """Does nothing for a study that was erased meanwhile."""
        with self.database.begin_transaction() as connection:
            updated_count = connection.execute(
                update(jobs).filter_by(study_uid=study_uid, key=key).values(outcome)
            ).rowcount
            if not updated_count and connection.scalar(select(studies.c.uid).where(studies.c.uid == study_uid)):
                connection.execute(insert(jobs).values(study_uid=study_uid, key=key, kind=kind, **outcome))

    def delete_jobs(self, study_uid: str, kind: str) -> None:
        self.database.execute_statement(delete(jobs).filter_by(study_uid=study_uid, kind=kind))
