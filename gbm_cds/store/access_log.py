"""The audit trail of who read which study's data."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import insert, select

from gbm_cds.store.database import Database
from gbm_cds.store.tables import access_log, studies

REPEAT_INTERVAL_SECONDS = 300


@dataclass(frozen=True)
class AccessLog:
    database: Database

    def record_access(self, study_uids: Sequence[str], text: str, actor: str) -> None:
        """Record a read of each study, unless the same read was recorded in the last `REPEAT_INTERVAL_SECONDS`."""
        now = time.time()
        recent = select(access_log.c.id).filter_by(actor=actor, text=text)
        recent = recent.where(access_log.c.study_uid == studies.c.uid, access_log.c.at > now - REPEAT_INTERVAL_SECONDS)
        unrecorded = select(studies.c.uid).where(studies.c.uid.in_(study_uids), ~recent.exists())
        if self.database.fetch_values(unrecorded):
            with self.database.begin_transaction() as connection:
                if rows := [{"study_uid": uid} for uid in connection.scalars(unrecorded)]:
                    connection.execute(insert(access_log).values(at=now, actor=actor, text=text), rows)
