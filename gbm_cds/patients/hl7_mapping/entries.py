"""The part of a message that is about one patient, and who that is."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Literal

from gbm_cds.domain.patient import Patient
from gbm_cds.hl7.message import Hl7Message, Hl7Segment, find_segment, group_segments
from gbm_cds.hl7.timestamps import parse_date, parse_epoch_seconds
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules, SenderRules

# The events in which MRG-1 is a patient's retired ID. In others, such as A44, it is a different patient's.
MERGE_EVENTS = ("A18", "A30", "A34", "A36", "A40", "A47")
_SEXES: dict[str, Literal["female", "male"]] = {"F": "female", "FEMALE": "female", "M": "male", "MALE": "male"}


@dataclass(frozen=True, order=True)
class PatientIdentifier:
    id: str
    issuer: str
    cx_components: tuple[str, ...] = field(default=(), compare=False)
    # The same, with any subcomponents, such as those of an issuer that is given as an OID.
    cx_field: tuple[str | tuple[str, ...], ...] = field(default=(), compare=False)

    @property
    def type(self) -> str:
        return "".join(self.cx_components[4:5])


@dataclass(frozen=True)
class PatientEntry:
    message: Hl7Message
    segments: tuple[Hl7Segment, ...]  # from its PID to the next
    identifiers: tuple[PatientIdentifier, ...]
    merges: tuple[tuple[PatientIdentifier, PatientIdentifier], ...]  # retired, surviving
    sender: SenderRules
    zone: str

    @property
    def pid(self) -> Hl7Segment:
        return self.segments[0]

    @cached_property
    def birth_date_text(self) -> str:
        return parse_date(self.pid.get_text(7))

    @cached_property
    def sex(self) -> Literal["female", "male"] | None:
        return _SEXES.get(self.pid.get_text(8).upper())

    @cached_property
    def sent_epoch_seconds(self) -> float:
        return parse_epoch_seconds(self.message.header.get_text(7), self.zone)

    @property
    def sent_date(self) -> str:
        return parse_date(self.message.header.get_text(7))

    @property
    def source(self) -> str:
        return f"{self.message.origin} {self.message.type} {self.message.header.get_text(10)}".strip()

    def build_patient(self, identifier: PatientIdentifier) -> Patient:
        # HL7 puts the suffix before the prefix, and DICOM after it.
        name = "^".join(self.pid.get_text(5, part).replace("^", " ") for part in (1, 2, 3, 5, 4)).rstrip("^")
        birth_date = date.fromisoformat(self.birth_date_text) if len(self.birth_date_text) == 10 else None
        issuer = "".join(identifier.cx_components[3:4]) or identifier.issuer
        return Patient(id=identifier.id, issuer=issuer, name=name, birth_date=birth_date, sex=self.sex)


def get_sender_rules(message: Hl7Message, rules: Hl7Rules) -> SenderRules:
    return rules.get_sender_rules(message.header.get_text(3), message.header.get_text(4))


def read_patient_entries(message: Hl7Message, rules: Hl7Rules) -> list[PatientEntry]:
    entries, sender = [], get_sender_rules(message, rules)
    for group in group_segments(message.segments, "PID"):
        issuer = sender.issuer
        current = _read_identifiers(group[0], 3, issuer, rules) or _read_identifiers(group[0], 2, issuer, rules)
        if not current:
            continue
        merges = []
        if message.type == "ADT" and message.event in MERGE_EVENTS:
            for retired in _read_identifiers(find_segment(group, "MRG"), 1, issuer, rules):
                same_type = [new for new in current if new.type == retired.type or not (new.type and retired.type)]
                if survivor := next(
                    (new for new in same_type if new.issuer == retired.issuer), next(iter(same_type), None)
                ):
                    stated_issuer = "".join(retired.cx_components[3:4])
                    merges.append(
                        (retired if stated_issuer else PatientIdentifier(retired.id, survivor.issuer), survivor)
                    )
        zone = sender.time_zone or rules.time_zone
        entries.append(PatientEntry(message, tuple(group), current, tuple(merges), sender, zone))
    return entries


def _read_identifiers(
    segment: Hl7Segment, number: int, default_issuer: str, rules: Hl7Rules
) -> tuple[PatientIdentifier, ...]:
    identifiers = (
        PatientIdentifier(
            parts[0],
            rules.normalise_issuer("".join(parts[3:4]) or default_issuer),
            parts[:5],
            (parts[0], *segment.get_nested_components(number, index)[1:5]),
        )
        for index, parts in enumerate(segment.get_repetitions(number))
    )
    return tuple(
        identifier for identifier in identifiers if identifier.id and identifier.type not in rules.ignored_id_types
    )
