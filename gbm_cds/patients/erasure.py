"""Finds and deletes all stored data of one patient, and none of another patient with the same ID."""

from dataclasses import dataclass

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.hl7_mapping.entries import PatientIdentifier, read_patient_entries
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.identity import collect_identifiers, collect_issuers, find_linked_identifiers
from gbm_cds.patients.stored_messages import parse_stored_message
from gbm_cds.store.store import Store


@dataclass(frozen=True)
class PatientErasure:
    store: Store
    study_uids: list[str]
    message_ids: list[int]
    fact_patients: set[Patient]

    @classmethod
    def find_records(cls, patient_id: str, issuer: str | None, store: Store, rules: Hl7Rules) -> PatientErasure:
        patient_ids = store.messages.find_linked_ids([patient_id])
        messages = {
            stored.id: read_patient_entries(parse_stored_message(stored, rules), rules)
            for stored in store.messages.list_messages(patient_ids)
        }
        entries = [entry for message_entries in messages.values() for entry in message_entries]

        def get_identifier(patient: Patient) -> PatientIdentifier:
            return PatientIdentifier(patient.id, rules.normalise_issuer(patient.issuer))

        studies = {
            row.uid: get_identifier(row.study.patient) for row in store.studies.list_patient_studies(patient_ids)
        }
        entered = {patient: get_identifier(patient) for patient, _ in store.entered_facts.list_facts(patient_ids)}
        known_identifiers = {*collect_identifiers(entries), *studies.values(), *entered.values()}
        target = _resolve_identifier(
            patient_id, None if issuer is None else rules.normalise_issuer(issuer), known_identifiers
        )
        patient_identifiers = find_linked_identifiers(target, entries, known_identifiers)
        return cls(
            store,
            [uid for uid, patient_identifier in studies.items() if patient_identifier in patient_identifiers],
            [
                message_id
                for message_id, message_entries in messages.items()
                if collect_identifiers(message_entries) & patient_identifiers
            ],
            {patient for patient, patient_identifier in entered.items() if patient_identifier in patient_identifiers},
        )

    def __str__(self) -> str:
        return f"{len(self.study_uids)} studies, {len(self.message_ids)} messages and any entered facts"

    def delete_records(self) -> None:
        for uid in self.study_uids:
            self.store.studies.delete_study(uid)
        for patient in self.fact_patients:
            self.store.entered_facts.delete_patient_facts(patient)
        self.store.messages.delete_messages(self.message_ids)
        self.store.database.truncate_wal()


def _resolve_identifier(
    patient_id: str, issuer: str | None, known_identifiers: set[PatientIdentifier]
) -> PatientIdentifier:
    issuers = collect_issuers(patient_id, known_identifiers)
    if issuer is None and len(issuers) > 1:
        raise InvalidInputError(f"That ID is used by {' and '.join(sorted(issuers))}; choose one with --issuer.")
    identifier = PatientIdentifier(patient_id, min(issuers, default="") if issuer is None else issuer)
    if identifier not in known_identifiers:
        raise InvalidInputError("The site holds nothing under that ID and issuer.")
    return identifier
