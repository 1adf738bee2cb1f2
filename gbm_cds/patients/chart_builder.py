"""A patient's chart, from messages in any order and with any repeats."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from gbm_cds.domain.chart import Chart, EntryDisagreement, Visit
from gbm_cds.domain.dates import compute_age, get_date_range, is_before
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.formatting import get_fact_title
from gbm_cds.domain.patient import Patient
from gbm_cds.hl7.message import Hl7Segment, find_segment, parse_message
from gbm_cds.patients.fact_resolution import are_consistent, find_entry_disagreements, is_overruled, select_candidates
from gbm_cds.patients.hl7_mapping.documents import split_orders
from gbm_cds.patients.hl7_mapping.entries import PatientEntry, read_patient_entries
from gbm_cds.patients.hl7_mapping.envelope import get_ignore_reason
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.hl7_mapping.statements import ExtractionCache, extract_facts
from gbm_cds.patients.identity import IDENTITY_CONFLICT_NOTES, list_distinct_patients, match_patient

# With the status "corrected", this rule marks a fact that was typed into the console.
MANUAL_ENTRY_RULE = "entered by hand"


def build_chart(patient: Patient, messages: Sequence[bytes], rules: Hl7Rules, imported: Sequence[Fact] = ()) -> Chart:
    return build_chart_from_entries(patient, _parse_entries(messages, rules), rules, imported)


def build_chart_from_entries(
    patient: Patient,
    entries: Sequence[PatientEntry],
    rules: Hl7Rules,
    entered_facts: Sequence[Fact] = (),
    cache: ExtractionCache | None = None,
) -> Chart:
    matched = match_patient(patient, _sort_entries(entries), rules)
    patient, entries = matched.patient, matched.entries
    errors = [f"{fact.source}: {error} [it was left out]" for fact in entered_facts if (error := fact.find_error())]
    entered_facts = [mark_origin(fact) for fact in entered_facts if not fact.find_error()]
    extracted = extract_facts(entries, rules, any(fact.name == "diagnosis" for fact in entered_facts), cache)
    sex = [Fact(name="sex", value=patient.sex, source="registration")] if patient.sex else []
    statements = sorted({*extracted.facts, *entered_facts, *sex}, key=_get_sort_key)
    impossible_facts = [fact for fact in statements if _precedes_birth(fact, patient)]
    history, candidates, disagreements = _resolve_facts(
        [fact for fact in statements if fact not in impossible_facts], rules
    )
    facts = {name: group[0] for name, group in candidates.items() if are_consistent(group)}
    conflicts = {name: tuple(group) for name, group in candidates.items() if name not in facts}
    if "age" not in candidates and "diagnosis_date" in facts:
        facts |= {fact.name: fact for fact in _derive_age(patient, facts["diagnosis_date"])}
    visits = [read_visit(entry, entry.segments) for entry in entries]
    return Chart(
        patient=patient,
        facts=facts,
        history=tuple(history),
        conflicts=conflicts,
        review=(*extracted.review, *errors),
        notes=(*(IDENTITY_CONFLICT_NOTES[conflict] for conflict in matched.conflicts), *_build_notes(facts)),
        visit=Visit(**{name: value for visit in visits for name, value in visit if value}),
        orders=dict(order for entry in entries for order in read_orders(entry)),
        name=matched.name,
        identifier=matched.survivor.cx_field if matched.survivor else (),
        identity_conflicts=matched.conflicts,
        merged_ids=matched.merged_ids,
        namesakes=matched.namesakes,
        entry_disagreements=tuple(disagreements),
        impossible_facts=tuple(impossible_facts),
    )


def mark_origin(entered_fact: Fact) -> Fact:
    is_manual = (entered_fact.status, entered_fact.rule) == ("corrected", MANUAL_ENTRY_RULE)
    return entered_fact.model_copy(update={"origin": "manual" if is_manual else "imported"})


def list_patients(messages: Sequence[bytes], rules: Hl7Rules) -> list[Patient]:
    return list_distinct_patients(_sort_entries(_parse_entries(messages, rules)), rules)


def read_usable_entries(raw: bytes, rules: Hl7Rules) -> list[PatientEntry]:
    message = parse_message(raw, rules)
    return [] if get_ignore_reason(message, rules) else read_patient_entries(message, rules)


def _parse_entries(messages: Sequence[bytes], rules: Hl7Rules) -> list[PatientEntry]:
    """A message that would be refused gives no entries."""
    entries = []
    for raw in set(messages):
        with suppress(InvalidInputError):
            entries += read_usable_entries(raw, rules)
    return entries


def _sort_entries(entries: Sequence[PatientEntry]) -> list[PatientEntry]:
    """In the order sent. Ties go by content, so that the order of arrival changes nothing."""
    return sorted(entries, key=lambda entry: (entry.sent_epoch_seconds, [part.line for part in entry.message.segments]))


def _get_sort_key(fact: Fact) -> tuple[str, ...]:
    details = (fact.source, fact.specimen, fact.method, fact.status, fact.rule, fact.origin)
    return fact.when, fact.name, str(fact.value), *details


def _precedes_birth(fact: Fact, patient: Patient) -> bool:
    return bool(patient.birth_date and fact.event_date and is_before(fact.event_date, patient.birth_date.isoformat()))


def _resolve_facts(
    statements: Sequence[Fact], rules: Hl7Rules
) -> tuple[list[Fact], dict[str, list[Fact]], list[EntryDisagreement]]:
    """Return the history, the candidates for each fact's value, and where typed facts and results disagree."""
    manual_facts = {fact.name: fact for fact in statements if fact.origin == "manual" and not fact.is_dated_event}
    unaided_facts = [fact for fact in statements if fact not in manual_facts.values()]
    disagreements = find_entry_disagreements(
        manual_facts.values(), select_candidates(unaided_facts, rules.windows) if manual_facts else {}
    )
    for disagreement in disagreements:
        if not disagreement.is_entry_used:
            del manual_facts[disagreement.entered.name]
    retained_facts = (fact for fact in unaided_facts if not is_overruled(fact, manual_facts, rules.windows))
    history = sorted((*retained_facts, *manual_facts.values()), key=_get_sort_key)
    candidates = select_candidates(history, rules.windows) | {name: [fact] for name, fact in manual_facts.items()}
    return history, candidates, disagreements


def _derive_age(patient: Patient, diagnosis: Fact) -> Iterator[Fact]:
    """A partial date is taken at its middle, which is at most half a year out."""
    earliest, latest = get_date_range(str(diagnosis.value))
    if patient.birth_date and (age := compute_age(earliest + (latest - earliest) / 2, patient.birth_date)) in range(
        121
    ):
        yield Fact(name="age", value=age, when=str(diagnosis.value), source=diagnosis.source, rule="date of birth")


def _build_notes(facts: dict[str, Fact]) -> Iterator[str]:
    if preliminary := [name for name, fact in facts.items() if fact.status == "preliminary"]:
        yield f"From a preliminary result: {', '.join(map(get_fact_title, preliminary))}."


def read_visit(entry: PatientEntry, order: Sequence[Hl7Segment]) -> Visit:
    pv1 = find_segment(entry.segments, "PV1")
    provider = find_segment(order, "ORC").get_components(12) or find_segment(order, "OBR").get_components(16)
    return Visit(patient_class=pv1.get_text(2), number=pv1.get_components(19), ordering_provider=provider)


def read_orders(entry: PatientEntry) -> Iterator[tuple[str, Visit]]:
    """Senders put the accession number in OBR-18 (as IHE asks), IPC-1, or an order number."""
    for order in split_orders(entry):
        obr, visit = find_segment(order, "OBR"), read_visit(entry, order)
        if visit.ordering_provider or visit.number:
            numbers = (obr.get_text(2), obr.get_text(3), obr.get_text(18), find_segment(order, "IPC").get_text(1))
            yield from ((number, visit) for number in numbers if number)
