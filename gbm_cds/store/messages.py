"""Raw HL7 messages, indexed by the patient IDs that they reference."""

import hashlib
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, bindparam, delete, func, insert, select, update

from gbm_cds.store.database import Database
from gbm_cds.store.studies import build_chart_invalidation
from gbm_cds.store.tables import entered_facts, message_patients, messages, studies

BATCH_SIZE = 500
_INDEXED_MESSAGES = messages.join(message_patients)
# Built once, since building a statement takes longer than running it.
_SELECT_BY_DIGEST = select(messages.c.id).where(messages.c.digest == bindparam("digest"))
_INSERT_MESSAGE, _INSERT_REFERENCE = insert(messages).returning(messages.c.id), insert(message_patients)


class StoredMessage(NamedTuple):
    id: int
    raw: bytes
    usable: bool
    encoding: str | None


def _build_patient_filter(patient_ids: Collection[str]) -> ColumnElement[bool]:
    return messages.c.id.in_(
        select(message_patients.c.message_id).where(message_patients.c.patient_id.in_(patient_ids))
    )


@dataclass(frozen=True)
class MessageRepository:
    database: Database

    def save_message(
        self,
        raw: bytes,
        patient_ids: Collection[str],
        *,
        usable: bool,
        merges: bool,
        glioma: bool,
        encoding: str = "utf-8",
    ) -> None:
        digest = hashlib.sha256(raw).hexdigest()
        flags = {"usable": usable, "is_new": usable, "merges": merges, "concerns_glioma": glioma}
        with self.database.begin_transaction() as connection:
            if connection.scalar(_SELECT_BY_DIGEST, {"digest": digest}):
                return
            values = {
                "digest": digest,
                "raw": raw,
                "received_at": time.time(),
                "encoding": None if raw.isascii() else encoding,
                **flags,
            }
            message_id = connection.scalar(_INSERT_MESSAGE, values)
            if patient_ids:
                rows = [
                    {"message_id": message_id, "patient_id": patient_id, "merges": merges} for patient_id in patient_ids
                ]
                connection.execute(_INSERT_REFERENCE, rows)

    def find_linked_ids(self, patient_ids: Collection[str]) -> set[str]:
        """These, and every ID that a chain of merges joins to them."""
        known, new = set(), set(patient_ids) - {""}
        while new:
            known |= new
            merges = select(message_patients.c.message_id).where(message_patients.c.merges).correlate(None)
            referenced = message_patients.c.message_id.in_(merges.where(message_patients.c.patient_id.in_(new)))
            new = set(self.database.fetch_values(select(message_patients.c.patient_id).where(referenced))) - known
        return known

    def list_usable_messages(self, patient_ids: Collection[str]) -> list[bytes]:
        query = (
            select(messages.c.raw).where(_build_patient_filter(patient_ids), messages.c.usable).order_by(messages.c.id)
        )
        return self.database.fetch_values(query)

    def list_messages(
        self, patient_ids: Collection[str], after_id: int = 0, limit: int | None = None
    ) -> list[StoredMessage]:
        """Return the messages that reference `patient_ids`, usable or not, in the order of their IDs."""
        references = select(message_patients.c.message_id).where(
            message_patients.c.patient_id.in_(patient_ids), message_patients.c.message_id > after_id
        )
        return self._fetch_messages(messages.c.id.in_(references), limit)

    def get_messages(self, message_ids: Collection[int]) -> list[StoredMessage]:
        batches = batched(message_ids, BATCH_SIZE, strict=False)
        return [message for batch in batches for message in self._fetch_messages(messages.c.id.in_(batch))]

    def _fetch_messages(self, condition: ColumnElement[bool], limit: int | None = None) -> list[StoredMessage]:
        query = select(*messages.c[StoredMessage._fields]).where(condition).order_by(messages.c.id).limit(limit)
        return [StoredMessage._make(row) for row in self.database.fetch_rows(query)]

    def get_fingerprint(self, patient_ids: Collection[str], max_id: int) -> tuple[object, ...]:
        """Return a value that changes when a message up to `max_id` is deleted, even if its ID is used again."""
        count = select(func.count()).where(
            message_patients.c.patient_id.in_(patient_ids), message_patients.c.message_id <= max_id
        )
        received_at = select(messages.c.received_at).where(messages.c.id == max_id)
        return tuple(self.database.fetch_rows(select(count.scalar_subquery(), received_at.scalar_subquery()))[0])

    def list_new_messages(self, patient_ids: Collection[str] | None = None) -> Sequence[Row[Any]]:
        """Return the `id`, `received_at` and `merges` of each new message, once for each `patient_id` in it."""
        # As a subquery, so that the few new messages drive the join instead of a patient's many old ones.
        new = select(*messages.c["id", "received_at", "merges"]).where(messages.c.is_new.is_(True)).subquery()
        query = select(new, message_patients.c.patient_id).join_from(new, message_patients)
        rows = self.database.fetch_rows(query.order_by(new.c.id))
        return rows if patient_ids is None else [row for row in rows if row.patient_id in patient_ids]

    def mark_applied(self, message_ids: Collection[int], changed_patient_ids: Collection[str]) -> None:
        """Clear `is_new`, and in the same transaction mark the studies of `changed_patient_ids` for reprocessing."""
        with self.database.begin_transaction() as connection:
            if changed_patient_ids:
                connection.execute(build_chart_invalidation(changed_patient_ids))
            for batch in batched(message_ids, BATCH_SIZE, strict=False):
                connection.execute(update(messages).where(messages.c.id.in_(batch)).values(is_new=False))

    def list_study_references(self, patient_ids: Collection[str]) -> Sequence[Row[Any]]:
        """Return the `patient_id`, `record` and `accession` of each study of `patient_ids`."""
        return self.database.fetch_rows(
            select(*studies.c["patient_id", "record", "accession"]).where(studies.c.patient_id.in_(patient_ids))
        )

    def list_relevant_ids(self) -> list[str]:
        """Of the patients who have a study, an entered fact, or a message about a glioma."""
        referenced = (
            select(message_patients.c.patient_id).select_from(_INDEXED_MESSAGES).where(messages.c.concerns_glioma)
        )
        return sorted(
            self.database.fetch_values(
                referenced.union(select(studies.c.patient_id), select(entered_facts.c.patient_id))
            )
        )

    def list_ids_with_content(self, content: bytes) -> list[str]:
        """Return the patients of each usable message that contains `content`. It reads every message."""
        query = select(message_patients.c.patient_id, messages.c.raw).select_from(_INDEXED_MESSAGES)
        with self.database.engine.connect() as connection:
            rows = connection.execute(query.where(messages.c.usable).execution_options(yield_per=BATCH_SIZE))
            return sorted({patient_id for patient_id, raw in rows if content in raw})

    def delete_irrelevant_messages(
        self, received_before: float, is_relevant: Callable[[StoredMessage], bool] = lambda _: False
    ) -> None:
        """Retain merges, and every message on a patient of `list_relevant_ids` or of an old one that `is_relevant`."""
        batches = batched(self.list_relevant_ids(), BATCH_SIZE, strict=False)
        retained_ids = set().union(*map(self.find_linked_ids, batches))
        for references in self._list_old_references(received_before):
            for message_id, patient_ids in references.items():
                if retained_ids.isdisjoint(patient_ids) and any(map(is_relevant, self.get_messages([message_id]))):
                    retained_ids |= self.find_linked_ids(patient_ids)
        for references in self._list_old_references(received_before):
            self.delete_messages(
                [key for key, patient_ids in references.items() if retained_ids.isdisjoint(patient_ids)]
            )

    def _list_old_references(self, received_before: float) -> Iterator[dict[int, list[str]]]:
        """Yield, in batches, the patient IDs of each old message other than a merge."""
        old = select(messages.c.id).where(messages.c.received_at < received_before, ~messages.c.merges)
        last_id = 0
        while ids := self.database.fetch_values(
            old.where(messages.c.id > last_id).order_by(messages.c.id).limit(BATCH_SIZE)
        ):
            references: dict[int, list[str]] = {message_id: [] for message_id in ids}
            for row in self.database.fetch_rows(select(message_patients).where(message_patients.c.message_id.in_(ids))):
                references[row.message_id].append(row.patient_id)
            yield references
            last_id = ids[-1]

    def delete_messages(self, message_ids: Collection[int]) -> None:
        self.database.execute_statement(delete(messages).where(messages.c.id.in_(message_ids)))

    def get_last_received_at(self) -> float | None:
        latest: float | None = self.database.fetch_values(select(func.max(messages.c.received_at)))[0]
        return latest
