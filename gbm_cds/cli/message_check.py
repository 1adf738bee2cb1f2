"""Prints the facts that the rules extract from a file of HL7 messages."""

from collections.abc import Iterator, Set
from pathlib import Path

from gbm_cds.config.site import Site
from gbm_cds.domain.chart_text import list_timeline_rows
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import Fact
from gbm_cds.hl7.batch_files import split_messages
from gbm_cds.hl7.message import parse_message
from gbm_cds.patients.chart_builder import build_chart, list_patients
from gbm_cds.patients.hl7_mapping.documents import read_documents
from gbm_cds.patients.hl7_mapping.entries import PatientEntry, read_patient_entries
from gbm_cds.patients.hl7_mapping.envelope import get_ignore_reason
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.hl7_mapping.statements import extract_facts
from gbm_cds.patients.hl7_mapping.versions import WITHDRAWN
from gbm_cds.patients.treatment_timeline import build_treatment_timeline


def print_messages(path: Path, site: Site) -> None:
    rules = site.load_rules("hl7", Hl7Rules)
    try:
        messages = split_messages(path.read_bytes())
    except OSError as error:
        raise InvalidInputError(f"Can't read {path}: {error.strerror}.") from error
    if not messages:
        raise InvalidInputError(f"{path} holds no HL7 message.")
    charts = [build_chart(patient, messages, rules) for patient in list_patients(messages, rules)]
    glioma_ids = {chart.patient.id for chart in charts if "diagnosis" in chart.facts}
    refusals = []
    for message_number, raw in enumerate(messages, 1):
        try:
            print(f"Message {message_number}: " + "\n  ".join(_format_message(raw, rules, glioma_ids)))
        except InvalidInputError as error:
            refusals.append(f"message {message_number} would be refused. {error}")
    for chart in charts:
        lines = [f"{name} = {value}" for name, value in chart.values.items()]
        lines += [
            f"conflict on {name}: {'; '.join(map(_format_fact, conflicting_facts))}"
            for name, conflicting_facts in chart.conflicts.items()
        ]
        print("\n  ".join([f"Chart of {chart.patient.id}, at first diagnosis:", *lines, *chart.notes]))
        if rows := list_timeline_rows(build_treatment_timeline(chart)):
            print("\n  ".join(["Timeline:", *(f"{row.date}: {row.text}" for row in rows)]))
    if refusals:
        raise InvalidInputError(f"In {path}, {' Also '.join(refusals)}")


def _format_message(raw: bytes, rules: Hl7Rules, glioma_ids: Set[str]) -> Iterator[str]:
    message = parse_message(raw, rules)
    yield f"{message.type}^{message.event} from {message.origin or 'nobody'}, {len(message.segments)} segments"
    entries = read_patient_entries(message, rules)
    if reason := get_ignore_reason(message, rules) or ("" if entries else "it names no patient"):
        yield f"acknowledged, and not used: {reason}"
        return
    for entry in entries:
        yield from _format_entry(entry, rules, any(identifier.id in glioma_ids for identifier in entry.identifiers))


def _format_entry(entry: PatientEntry, rules: Hl7Rules, has_glioma: bool) -> Iterator[str]:
    yield "patient " + ", ".join(f"{item.id} ({item.issuer or 'no issuer'})" for item in entry.identifiers)
    yield from (f"merges {old.id} into {new.id}" for old, new in entry.merges)
    for document in read_documents(entry, rules):
        if document.title:
            yield f"'{document.title}' is read as {document.kind}"
        if document.cancelled:
            yield f"cancels {document.key[-1]}"
        withdrawn = dict.fromkeys(item.code for item in document.observations if item.status in WITHDRAWN)
        yield from (f"withdraws {code} of {document.key[-1]}" for code in withdrawn)
    statements = extract_facts([entry], rules, has_glioma)
    yield from map(_format_fact, dict.fromkeys(statements.facts))
    yield from (f"for review: {text.removeprefix(entry.source + ': ')}" for text in statements.review)
    if not statements.facts:
        yield "no facts"


def _format_fact(fact: Fact) -> str:
    details = (fact.when, fact.specimen and f"specimen {fact.specimen}", fact.method, fact.status)
    return f"{fact.name} = {fact.value} ({', '.join(filter(None, details))}) by {fact.rule or fact.source}"
