"""Save received messages in the store, parse them again, and delete those that no chart can need."""

from contextlib import suppress

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.hl7.encapsulated import extract_document_text, group_document_pieces, is_encapsulated
from gbm_cds.hl7.message import Hl7Message, parse_message
from gbm_cds.patients.hl7_mapping.entries import PatientEntry, read_patient_entries
from gbm_cds.patients.hl7_mapping.envelope import build_envelope, get_ignore_reason, read_clinical_text
from gbm_cds.patients.hl7_mapping.observations import CodeMapping
from gbm_cds.patients.hl7_mapping.pharmacy import list_drug_texts
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.store.messages import StoredMessage
from gbm_cds.store.store import Store


def save_message(store: Store, rules: Hl7Rules, raw: bytes, message: Hl7Message) -> None:
    envelope = build_envelope(message, rules)
    flags = {"usable": envelope.usable, "merges": envelope.merges, "glioma": envelope.concerns_glioma}
    store.messages.save_message(raw, envelope.patient_ids, encoding=envelope.encoding, **flags)


def parse_stored_message(stored: StoredMessage, rules: Hl7Rules) -> Hl7Message:
    """A change of the site's default `encoding` leaves `stored` as it was read on arrival."""
    return parse_message(
        stored.raw, rules.model_copy(update={"encoding": stored.encoding}) if stored.encoding else rules
    )


def read_stored_entries(stored: StoredMessage, rules: Hl7Rules) -> list[PatientEntry] | None:
    """Return the entries that make facts, or None if `stored` can't be parsed under today's `rules`."""
    if not stored.usable:
        return []
    try:
        message = parse_stored_message(stored, rules)
    except InvalidInputError:
        return None
    return [] if get_ignore_reason(message, rules) else read_patient_entries(message, rules)


def delete_irrelevant_messages(store: Store, rules: Hl7Rules, received_before: float) -> None:
    """Each message is judged by today's `rules` when it expires, whichever rules it was stored under."""

    def is_relevant(stored: StoredMessage) -> bool:
        entries = read_stored_entries(stored, rules)
        return entries is None or any(_may_concern_brain_tumour(entry, rules) for entry in entries)

    store.messages.delete_irrelevant_messages(received_before, is_relevant)


def _may_concern_brain_tumour(entry: PatientEntry, rules: Hl7Rules) -> bool:
    """Without a message on earlier treatment, a patient whose glioma is found later would count as untreated."""
    context, therapy = rules.wording.context, rules.wording.therapy
    text = " ".join([read_clinical_text(entry, rules), *_extract_document_texts(entry)])
    mapping = CodeMapping(rules, entry.sender)
    procedures = (segment.get_components(3) for segment in entry.segments if segment.name == "PR1")
    treatments = (context.resection, context.biopsy, therapy.radiotherapy)
    return bool(
        context.glioma.search(text)
        or context.brain_tumour.search(text)
        or (context.brain.search(text) and any(pattern.search(text) for pattern in treatments))
        or any(map(mapping.classify_procedure, procedures))
        or any(map(therapy.find_drugs, list_drug_texts(entry, rules)))
    )


def _extract_document_texts(entry: PatientEntry) -> list[str]:
    """`read_clinical_text` omits encapsulated documents, since it runs before each acknowledgement."""
    texts = []
    for pieces in group_document_pieces(entry.segments):
        if is_encapsulated(pieces[0]):
            with suppress(InvalidInputError):
                texts.append(extract_document_text(pieces))
    return texts
