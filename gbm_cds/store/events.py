"""Each study's timeline, and the audit trail of what people did."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Insert, Row, insert, select

from gbm_cds.store.database import Database
from gbm_cds.store.tables import events


def build_event_insert(study_uid: str | None, text: str, actor: str = "") -> Insert:
    return insert(events).values(at=time.time(), study_uid=study_uid, text=text, actor=actor)


@dataclass(frozen=True)
class EventRepository:
    database: Database

    def add_event(self, study_uid: str | None, text: str, actor: str = "") -> None:
        self.database.execute_statement(build_event_insert(study_uid, text, actor))

    def list_events(self, study_uid: str) -> Sequence[Row[Any]]:
        return self.database.fetch_rows(select(events).where(events.c.study_uid == study_uid).order_by(events.c.id))
