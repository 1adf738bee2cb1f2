"""A message cut into the things that a later message can correct or withdraw: results, notes, orders and visits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gbm_cds.hl7.message import Hl7Segment, find_segment
from gbm_cds.hl7.timestamps import parse_date, parse_epoch_seconds
from gbm_cds.patients.hl7_mapping.entries import PatientEntry
from gbm_cds.patients.hl7_mapping.observations import CodeMapping, Observation, read_context_observations, read_results
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.text_extraction.sentence import ReportKind

RESULT_TYPES = ("ORU", "OUL")
# OBR-24 (table 0074) and TXA-2 (table 0270).
_SECTIONS: dict[str, ReportKind] = {
    **dict.fromkeys(("SP", "PAT", "CP"), "pathology"),
    **dict.fromkeys(("RAD", "NMR", "MR", "CT", "NMS", "RX", "DI", "IMG"), "imaging"),
    **dict.fromkeys(("PHY", "NRS", "RT", "CN", "DS", "HP", "OP", "PN", "PR"), "note"),
}
_STATUS_CHANGE_EVENTS = ("T03", "T04")
_CANCELLED_ORDER = ("CA", "OC", "CR")


@dataclass(frozen=True)
class ClinicalDocument:
    key: tuple[str, ...]
    version: tuple[float, ...]  # orders the documents that have one key
    source: str
    kind: ReportKind
    observations: tuple[Observation, ...]
    title: str = ""
    specimen: str = ""
    day: str = ""  # when the specimen was taken or the patient seen
    authored_date: str = ""
    cancelled: bool = False
    is_authenticated: bool = False  # which makes final what earlier versions gave as preliminary
    replaces: tuple[str, ...] = ()


def read_documents(entry: PatientEntry, rules: Hl7Rules) -> Iterator[ClinicalDocument]:
    mapping = CodeMapping(rules, entry.sender)
    if entry.message.type == "ADT":
        yield _read_visit(entry, mapping)
    elif entry.message.type == "MDM":
        yield _read_note(entry, mapping)
    else:
        for segments in split_orders(entry):
            yield _read_order(entry, segments, mapping)


def split_orders(entry: PatientEntry) -> list[list[Hl7Segment]]:
    """Each ORC and OBR with what follows. In an OUL, the specimen comes first and holds for its orders."""
    orders: list[list[Hl7Segment]] = [[]]
    specimen: list[Hl7Segment] = []
    for segment in entry.segments:
        if entry.message.type == "OUL" and segment.name == "SPM":
            specimen = [segment]
            continue
        opening_names = ("OBR",) if entry.message.type == "OUL" else ("ORC", "OBR")
        if segment.name in opening_names and any(previous.name in ("OBR", segment.name) for previous in orders[-1]):
            orders.append([])
        orders[-1] += [segment, *specimen] if segment.name == "OBR" else [segment]
    return orders


def _read_visit(entry: PatientEntry, mapping: CodeMapping) -> ClinicalDocument:
    visit = find_segment(entry.segments, "PV1").get_text(19) or entry.pid.get_text(18)
    document = _create_document(entry, entry.segments, mapping, (visit,), "")
    return replace(
        document,
        day=parse_date(find_segment(entry.message.segments, "EVN").get_text(6)),
        cancelled=entry.message.event == "A11",
    )


def _read_note(entry: PatientEntry, mapping: CodeMapping) -> ClinicalDocument:
    txa, obr = find_segment(entry.segments, "TXA"), find_segment(entry.segments, "OBR")
    number, parent_number = (_read_document_number(txa, field) for field in (12, 13))
    document = _create_document(entry, entry.segments, mapping, (number,), "")
    title = mapping.map_label(obr.get_components(4)) or " ".join(txa.get_components(2))
    observations = document.observations
    if txa.get_text(17) in ("DI", "DO", "IP", "IN", "PA"):  # table 0271: not yet authenticated
        observations = tuple(
            replace(observation, status="P") if observation.status == "F" else observation
            for observation in observations
        )
    replaces = entry.message.event in ("T09", "T10") and parent_number not in ("", number)
    return replace(
        document,
        kind=_classify_report(entry, txa.get_text(2), title, mapping.rules) or "note",
        observations=observations,
        title=title,
        specimen=_read_specimen_id(entry.segments) or txa.get_text(15),
        day=parse_date(find_segment(entry.segments, "SPM").get_text(17), obr.get_text(7), txa.get_text(4)),
        cancelled=entry.message.event == "T11" or txa.get_text(19) in ("CA", "OB"),
        replaces=(*document.key[:-1], parent_number) if replaces else (),
        is_authenticated=txa.get_text(17) in ("AU", "LA") and entry.message.event in _STATUS_CHANGE_EVENTS,
    )


def _read_document_number(txa: Hl7Segment, field: int) -> str:
    """Some senders leave the entity identifier empty, and put the number in a later component: `^^555`."""
    return txa.get_text(field) or "^".join(filter(None, txa.get_components(field)))


def _read_order(entry: PatientEntry, segments: Sequence[Hl7Segment], mapping: CodeMapping) -> ClinicalDocument:
    orc, obr = find_segment(segments, "ORC"), find_segment(segments, "OBR")
    filler, placer = obr.get_text(3) or orc.get_text(3), obr.get_text(2) or orc.get_text(2)
    cancelled = orc.get_text(1) in _CANCELLED_ORDER or obr.get_text(25) == "X"
    if entry.message.type not in RESULT_TYPES:
        document = _create_document(entry, segments, mapping, (placer or filler,), "")
        return replace(document, day=parse_date(orc.get_text(9), obr.get_text(6)), cancelled=cancelled)
    number = filler or placer or _read_specimen_id(segments) or obr.get_text(7)
    document = _create_document(entry, segments, mapping, (obr.get_text(4), number), obr.get_text(22))
    title = mapping.map_label(obr.get_components(4))
    labels = " ".join(observation.text.label for observation in document.observations)
    kind = _classify_report(entry, obr.get_text(24), title, mapping.rules)
    observations = document.observations
    if obr.get_text(25) in ("P", "R"):
        observations = tuple(
            replace(observation, status="P") if observation.status == "F" else observation
            for observation in observations
        )
    return replace(
        document,
        kind=kind or ("pathology" if mapping.rules.wording.context.pathology.search(labels) else "laboratory"),
        observations=observations,
        title=title,
        specimen=_read_specimen_id(segments),
        day=parse_date(find_segment(segments, "SPM").get_text(17), obr.get_text(7)),
        cancelled=cancelled,
    )


def _create_document(
    entry: PatientEntry, segments: Sequence[Hl7Segment], mapping: CodeMapping, key: tuple[str, ...], edited: str
) -> ClinicalDocument:
    """Without a number of its own, nothing can replace a document. `key` ends with that number."""
    observations = (*read_context_observations(segments, mapping), *read_results(segments, mapping))
    statuses = {observation.status for observation in observations}
    stage = 2 if statuses & {"D", "W"} else 1 if "C" in statuses else 0
    counter = re.fullmatch(r"[A-Za-z_-]*([0-9]{1,15})", entry.message.header.get_text(10))
    changed = parse_epoch_seconds(edited, entry.zone) if parse_date(edited) else entry.sent_epoch_seconds
    family = "result" if entry.message.type in RESULT_TYPES else entry.message.type
    return ClinicalDocument(
        key=(entry.message.origin, family, *key[:-1], key[-1] or entry.source),
        # Within one second, a sender's counter is all that tells a correction from the one that undoes it.
        version=(changed, entry.sent_epoch_seconds, stage, int(counter[1]) if counter else 0),
        source=entry.source,
        kind="note",
        observations=observations,
        authored_date=parse_date(edited) or entry.sent_date,
    )


def _read_specimen_id(segments: Sequence[Hl7Segment]) -> str:
    spm, obr = find_segment(segments, "SPM"), find_segment(segments, "OBR")
    return spm.get_text(2, 2) or spm.get_text(2) or obr.get_text(3)


def _classify_report(entry: PatientEntry, section: str, title: str, rules: Hl7Rules) -> ReportKind | None:
    context = rules.wording.context
    named: dict[ReportKind, re.Pattern[str]] = {
        "pathology": context.pathology,
        "imaging": context.imaging,
        "note": context.note,
    }
    described = (
        kind for text in (title, entry.message.header.get_text(3)) for kind in named if named[kind].search(text)
    )
    return entry.sender.reports or _SECTIONS.get(section.upper()) or next(described, None)
