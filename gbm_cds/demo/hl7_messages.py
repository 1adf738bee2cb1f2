"""The HL7 messages that a simulated hospital sends."""

import secrets
from datetime import date, datetime

from gbm_cds.domain.patient import Patient
from gbm_cds.hl7.encoding import FieldValue, format_segment

FINAL_DIAGNOSIS = ("22637-3", "Pathology report final diagnosis", "LN")
MGMT = ("MGMT", "MGMT promoter methylation", "L")


def build_pathology_message(patient: Patient, day: date, diagnosis: str) -> bytes:
    return _build_result_message(
        patient, day, ("SURG", "Surgical pathology", "L"), {2: "TX", 3: FINAL_DIAGNOSIS, 5: diagnosis}, "F"
    )


def build_mgmt_message(patient: Patient, day: date, result: str, status: str = "F") -> bytes:
    return _build_result_message(patient, day, MGMT, {2: "ST", 3: MGMT, 5: result}, status)


def build_mri_order_message(patient: Patient, day: date, accession: str, indication: str) -> bytes:
    request: dict[int, FieldValue] = {1: "1", 3: accession, 4: ("MRBRAIN", "MRI brain", "L"), 7: f"{day:%Y%m%d}"}
    order = format_segment("ORC", {1: "NW", 3: accession, 9: f"{day:%Y%m%d}"}) + format_segment(
        "OBR", request | {31: ("", indication)}
    )
    return _build_message(patient, "RIS", ("ORM", "O01"), order)


def build_note_message(patient: Patient, day: date, text: str) -> bytes:
    """Return a clinician's progress note."""
    document = format_segment("TXA", {1: "1", 2: "PR", 4: f"{day:%Y%m%d}", 12: f"SIM-{day:%Y%m%d}-NOTE", 17: "AU"})
    observation = format_segment("OBX", {1: "1", 2: "TX", 3: ("NOTE", "Progress note", "L"), 5: text, 11: "F"})
    return _build_message(patient, "EHR", ("MDM", "T02"), document + observation)


def build_death_message(patient: Patient, day: date) -> bytes:
    return _build_message(patient, "ADT", ("ADT", "A08"), "", died=f"{day:%Y%m%d}")


def _build_result_message(
    patient: Patient, day: date, test: FieldValue, observation: dict[int, FieldValue], status: str
) -> bytes:
    request = {1: "1", 3: f"SIM-{day:%Y%m%d}-{test[0]}", 4: test, 7: f"{day:%Y%m%d}", 25: status}
    body = format_segment("OBR", request) + format_segment("OBX", observation | {1: "1", 11: status})
    return _build_message(patient, "LAB", ("ORU", "R01"), body)


def _build_message(patient: Patient, sender: str, kind: FieldValue, body: str, died: str = "") -> bytes:
    now = datetime.now().astimezone()
    sent = f"{now:%Y%m%d%H%M%S}.{now.microsecond // 100:04}{now:%z}"
    header: dict[int, FieldValue] = {3: sender, 4: "SIMULATED", 7: sent, 9: kind, 10: secrets.token_hex(8), 11: "P"}
    born = f"{patient.birth_date:%Y%m%d}" if patient.birth_date else ""
    person = {1: "1", 3: (patient.id, "", "", patient.issuer), 5: patient.name.split("^"), 7: born}
    sex = (patient.sex or "")[:1].upper()
    return (
        format_segment("MSH", header | {12: "2.5.1", 18: "UNICODE UTF-8"})
        + format_segment("PID", person | {8: sex, 29: died, 30: died and "Y"})
        + body
    ).encode()
