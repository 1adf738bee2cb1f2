"""What the store must know of a message to file it, found without reading its content."""

from dataclasses import dataclass

from gbm_cds.domain.codes import APPLICATION, PRIVATE_SCHEME
from gbm_cds.hl7.message import Hl7Message, parse_message
from gbm_cds.patients.hl7_mapping.entries import PatientEntry, get_sender_rules, read_patient_entries
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules

MESSAGE_TYPES = ("ADT", "ORU", "OUL", "MDM", "ORM", "OML", "OMG", "OMI", "RDE", "RAS")
_CLINICAL_SEGMENTS = ("OBR", "OBX", "NTE", "DG1", "PR1", "PV2", "ORC", "SPM", "TXA")


@dataclass(frozen=True)
class MessageEnvelope:
    patient_ids: frozenset[str]
    merges: bool
    concerns_glioma: bool
    usable: bool
    encoding: str


def read_envelope(raw: bytes, rules: Hl7Rules) -> MessageEnvelope:
    return build_envelope(parse_message(raw, rules), rules)


def build_envelope(message: Hl7Message, rules: Hl7Rules) -> MessageEnvelope:
    entries = read_patient_entries(message, rules)
    usable = bool(entries) and not get_ignore_reason(message, rules)
    retired = {old.id for entry in entries for old, _ in entry.merges}
    return MessageEnvelope(
        patient_ids=frozenset(retired | {identifier.id for entry in entries for identifier in entry.identifiers}),
        merges=usable and bool(retired),
        concerns_glioma=usable and any(mentions_glioma(entry, rules) for entry in entries),
        usable=usable,
        encoding=message.header.encoding,
    )


def get_ignore_reason(message: Hl7Message, rules: Hl7Rules) -> str | None:
    if message.header.get_text(11).upper() not in rules.processing_ids:
        return "MSH-11 marks it as a test message"
    # An interface engine may put its own name in MSH-3, but it leaves the codes alone.
    if message.header.get_text(3) == APPLICATION or any(
        segment.name in ("OBR", "OBX") and PRIVATE_SCHEME in segment.line for segment in message.segments
    ):
        return "it is this program's own output"
    if get_sender_rules(message, rules).ignore:
        return "the rules ignore its sender"
    if message.type not in MESSAGE_TYPES:
        return "its type carries no facts"
    return None


def mentions_glioma(entry: PatientEntry, rules: Hl7Rules) -> bool:
    return bool(rules.wording.context.glioma.search(read_clinical_text(entry, rules)))


def read_clinical_text(entry: PatientEntry, rules: Hl7Rules) -> str:
    """Return the clinical segments as they came, with what the rules say that their codes mean."""
    sender = entry.sender
    meanings = rules.codes | sender.codes | dict.fromkeys(sender.mgmt_cut_offs, "MGMT methylation")
    texts = []
    for segment in entry.segments:
        if segment.name in _CLINICAL_SEGMENTS and not (segment.name == "OBX" and segment.get_text(2) == "ED"):
            texts.append(segment.delimiters.unescape_text(segment.line, segment.encoding))
            code = segment.get_components(4 if segment.name == "OBR" else 3)
            texts.append(look_up_code(code, meanings) or "")
    return " ".join(texts)


def look_up_code(coded: tuple[str, ...], meanings: dict[str, str]) -> str | None:
    """What the rules say that a coded field means, by its code or its alternate, with or without the coding system."""
    code, _, system, alternate, _, alternate_system = (*coded, *[""] * 6)[:6]
    keys = (f"{code}^{system}", code, f"{alternate}^{alternate_system}", alternate)
    return next((meanings[key] for key in keys if key in meanings), None)
