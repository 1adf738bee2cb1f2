"""Facts that a person gave us, from a spreadsheet or by hand, rather than a feed."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import delete, insert, select

from gbm_cds.domain.facts import Fact
from gbm_cds.domain.patient import Patient
from gbm_cds.store.database import Database
from gbm_cds.store.events import build_event_insert
from gbm_cds.store.messages import MessageRepository
from gbm_cds.store.studies import build_chart_invalidation
from gbm_cds.store.tables import entered_facts


@dataclass(frozen=True)
class EnteredFactRepository:
    database: Database
    messages: MessageRepository

    def save_facts(self, entries: Iterable[tuple[Patient, Fact]], actor: str, study_uid: str | None = None) -> None:
        """Save `entries` in one transaction. Each replaces the patient's earlier entry with the same `entry_key`."""
        rows = {(patient.id, patient.issuer, fact.entry_key): fact.model_dump_json() for patient, fact in entries}
        linked = {
            entered_id: self.messages.find_linked_ids([entered_id])
            for entered_id in {patient_id for patient_id, *_ in rows}
        }
        with self.database.begin_transaction() as connection:
            for (patient_id, issuer, name), record in rows.items():
                key = {"patient_id": patient_id, "issuer": issuer, "name": name}
                connection.execute(delete(entered_facts).filter_by(**key))
                connection.execute(insert(entered_facts), {**key, "record": record})
            for ids in linked.values():
                connection.execute(build_chart_invalidation(ids))
            description = (
                ", ".join(name for *_, name in rows) if study_uid else f"{len(rows)} facts of {len(linked)} patients"
            )
            connection.execute(build_event_insert(study_uid, f"Entered {description}.", actor))

    def delete_fact(self, patients: Collection[Patient], name: str, actor: str, study_uid: str) -> None:
        """`patients` are the IDs of one person, and `name` is the `entry_key` of the fact."""
        linked = self.messages.find_linked_ids([patient.id for patient in patients])
        with self.database.begin_transaction() as connection:
            for patient in patients:
                key = {"patient_id": patient.id, "issuer": patient.issuer, "name": name}
                connection.execute(delete(entered_facts).filter_by(**key))
            connection.execute(build_chart_invalidation(linked))
            connection.execute(build_event_insert(study_uid, f"Removed the entered {name}.", actor))

    def list_facts(self, patient_ids: Collection[str]) -> list[tuple[Patient, Fact]]:
        query = select(entered_facts).where(entered_facts.c.patient_id.in_(patient_ids))
        return [
            (Patient(id=row.patient_id, issuer=row.issuer), Fact.model_validate_json(row.record))
            for row in self.database.fetch_rows(query.order_by(*entered_facts.primary_key))
        ]

    def delete_patient_facts(self, patient: Patient) -> None:
        self.database.execute_statement(delete(entered_facts).filter_by(patient_id=patient.id, issuer=patient.issuer))
