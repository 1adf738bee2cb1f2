"""Which entries are about a given patient."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from gbm_cds.domain.chart import Chart, IdentityConflict
from gbm_cds.domain.identity import IssuerRules, is_same_patient
from gbm_cds.domain.images import Instance
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.hl7_mapping.entries import PatientEntry, PatientIdentifier
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules

IDENTITY_CONFLICT_NOTES: dict[IdentityConflict, str] = {
    "other_issuer": "Messages under this ID from another issuer, or from none, were left out.",
    "ambiguous_issuer": "No messages were used: this ID is known under several issuers, and the study names none.",
    "demographics": "Messages under this ID were left out, because birth date or sex disagree. "
    "Check the patient's identity.",
}


@dataclass(frozen=True)
class PatientMatch:
    patient: Patient
    entries: tuple[PatientEntry, ...] = ()
    survivor: PatientIdentifier | None = None
    conflicts: tuple[IdentityConflict, ...] = ()
    name: tuple[str, ...] = ()
    merged_ids: tuple[Patient, ...] = ()
    namesakes: tuple[Patient, ...] = ()


def match_patient(patient: Patient, entries: Sequence[PatientEntry], rules: Hl7Rules) -> PatientMatch:
    """`entries` are in the order sent."""
    birth_date = patient.birth_date.isoformat() if patient.birth_date else ""
    issuer, in_use = rules.normalise_issuer(patient.issuer), collect_identifiers(entries)
    if not issuer and (issuers := collect_issuers(patient.id, in_use)):
        if len(issuers) > 1:
            same_birth = (entry for entry in entries if _are_birth_dates_compatible(entry.birth_date_text, birth_date))
            issuers = collect_issuers(patient.id, collect_identifiers(same_birth))
            if not birth_date or len(issuers) != 1:
                return PatientMatch(patient, conflicts=("ambiguous_issuer",), namesakes=_convert_identifiers(in_use))
        (issuer,) = issuers
    linked_identifiers = find_linked_identifiers(PatientIdentifier(patient.id, issuer), entries)
    identified_entries = [entry for entry in entries if linked_identifiers.intersection(entry.identifiers)]
    ids = {identifier.id for identifier in linked_identifiers}
    conflicts: list[IdentityConflict] = []
    if any(
        identifier.id in ids
        for entry in entries
        if not linked_identifiers.intersection(entry.identifiers)
        for identifier in entry.identifiers
    ):
        conflicts.append("other_issuer")
    patient_entries = _filter_by_demographics(birth_date, patient.sex, identified_entries)
    if len(patient_entries) < len(identified_entries):
        conflicts.append("demographics")
    # Registration knows best, and the latest message better than the earlier.
    by_authority = sorted(patient_entries, key=lambda entry: (entry.message.type != "ADT", -entry.sent_epoch_seconds))
    for entry in by_authority:
        patient = _fill_demographics(
            patient,
            entry.build_patient(
                next(identifier for identifier in entry.identifiers if identifier in linked_identifiers)
            ),
        )
    survivors = [
        identifier
        for entry in patient_entries
        for identifier in entry.identifiers
        if identifier in linked_identifiers and not _is_retired(identifier, patient_entries)
    ]
    survivor = max(reversed(survivors), key=lambda identifier: bool(identifier.issuer), default=None)
    names = (entry.pid.get_components(5)[:5] for entry in by_authority)
    return PatientMatch(
        patient,
        tuple(patient_entries),
        survivor,
        tuple(conflicts),
        next(filter(any, names), ()),
        merged_ids=_convert_identifiers(
            identifier for identifier in linked_identifiers if identifier.id != patient.id and patient_entries
        ),
        namesakes=_convert_identifiers(
            identifier for identifier in in_use - linked_identifiers if identifier.id in ids
        ),
    )


def list_distinct_patients(entries: Sequence[PatientEntry], rules: Hl7Rules) -> list[Patient]:
    """One ID with two birth dates or sexes is two people."""
    patients: list[Patient] = []
    matched_entry_ids: set[int] = set()
    # The fullest descriptions go first, so that a sparse one joins a person instead of founding another.
    for entry in sorted(
        entries,
        key=lambda candidate: (not candidate.identifiers[0].issuer, -len(candidate.birth_date_text), not candidate.sex),
    ):
        if id(entry) in matched_entry_ids:
            continue
        known_patients = [
            candidate for candidate in patients if candidate.id in {identifier.id for identifier in entry.identifiers}
        ]
        described = [entry.build_patient(identifier) for identifier in entry.identifiers]
        person = next(
            (
                candidate
                for candidate in described
                if any(candidate.id == known_patient.id for known_patient in known_patients)
            ),
            described[0],
        )
        if any(is_same_patient(candidate, known, rules) for candidate in described for known in known_patients):
            continue
        matched = match_patient(person, entries, rules)
        matched_entry_ids.update(map(id, matched.entries))
        if matched.survivor and matched.survivor.id != person.id:
            named = entry.build_patient(matched.survivor)
            person = person.model_copy(update={"id": named.id, "issuer": named.issuer})
        patients.append(_fill_demographics(person.model_copy(update={"name": matched.patient.name}), matched.patient))
    return sorted(
        patients, key=lambda candidate: (candidate.id, candidate.issuer, str(candidate.birth_date), str(candidate.sex))
    )


def is_chart_patient(chart: Chart, patient: Patient, rules: IssuerRules, namesakes: Iterable[Patient] = ()) -> bool:
    """Return whether `patient` is the chart's, under its own ID or a merged one. See `is_same_patient`."""
    aliases = (chart.patient.model_copy(update={"id": alias.id, "issuer": alias.issuer}) for alias in chart.merged_ids)
    namesakes = (*namesakes, *chart.namesakes)
    return any(is_same_patient(alias, patient, rules, namesakes) for alias in (chart.patient, *aliases))


def is_report_about(issued: IssuedReport, patient: Patient, rules: IssuerRules) -> bool:
    report = issued.report
    reported_patient = issued.chart.patient.model_copy(update={"id": report.patient_id, "issuer": report.issuer})
    return is_same_patient(reported_patient, patient, rules)


def find_identity_conflict(instances: Iterable[Instance], rules: IssuerRules) -> str | None:
    """Return a sentence on what shows that `instances`, of one study, are not all of one patient."""
    for first, second in combinations({instance.study.patient for instance in instances if instance.path}, 2):
        if not is_same_patient(first, second, rules):
            field = first.find_demographic_conflict(second) if first.id == second.id else None
            return f"The study's images disagree on the {field or 'patient ID'}."
    return None


def _convert_identifiers(identifiers: Iterable[PatientIdentifier]) -> tuple[Patient, ...]:
    """Each ID once, under its issuer if it has one."""
    ordered = sorted(identifiers)
    return tuple(
        Patient(id=identifier.id, issuer=identifier.issuer)
        for identifier in ordered
        if identifier.issuer or not collect_issuers(identifier.id, ordered)
    )


def collect_identifiers(entries: Iterable[PatientEntry]) -> set[PatientIdentifier]:
    return {identifier for entry in entries for identifier in (*entry.identifiers, *(old for old, _ in entry.merges))}


def collect_issuers(patient_id: str, in_use: Iterable[PatientIdentifier]) -> set[str]:
    return {identifier.issuer for identifier in in_use if identifier.id == patient_id and identifier.issuer}


def find_linked_identifiers(
    start: PatientIdentifier, entries: Sequence[PatientEntry], external_identifiers: Iterable[PatientIdentifier] = ()
) -> set[PatientIdentifier]:
    """All that a patient goes by. `external_identifiers` are those in use outside the messages."""
    in_use = [*collect_identifiers(entries), *external_identifiers]
    merges = [set(pair) for entry in entries for pair in entry.merges]
    linked: set[PatientIdentifier] = set()
    pending = {start}
    while pending:
        linked.add(identifier := pending.pop())
        pending.update(*(pair for pair in merges if identifier in pair))
        # An ID without an issuer is the same ID with one, as long as only one issuer uses it.
        if len(issuers := collect_issuers(identifier.id, in_use) | {identifier.issuer} - {""}) == 1:
            pending |= {PatientIdentifier(identifier.id, ""), PatientIdentifier(identifier.id, min(issuers))}
        pending -= linked
    return linked


def _is_retired(identifier: PatientIdentifier, entries: Sequence[PatientEntry]) -> bool:
    """Whether the last merge to name this ID gave it up: a merge can be made again the other way round."""
    retirements = [
        new.id != identifier.id for entry in entries for old, new in entry.merges if identifier.id in (old.id, new.id)
    ]
    return bool(retirements) and retirements[-1]


def _are_birth_dates_compatible(first: str, second: str) -> bool:
    return first.startswith(second) or second.startswith(first)


def _filter_by_demographics(birth_date: str, sex: str | None, entries: Sequence[PatientEntry]) -> list[PatientEntry]:
    """Once an ID is shown to cover two people, an entry must prove which it is about."""
    if any(not _are_birth_dates_compatible(entry.birth_date_text, birth_date) for entry in entries):
        entries = [entry for entry in entries if entry.birth_date_text == birth_date]
    longest_date = max((entry.birth_date_text for entry in entries), key=len, default="")
    if any(not _are_birth_dates_compatible(entry.birth_date_text, longest_date) for entry in entries):
        return []
    if len({sex, *(entry.sex for entry in entries)} - {None}) > 1:
        return [entry for entry in entries if sex and entry.sex == sex]
    return list(entries)


def _fill_demographics(patient: Patient, source: Patient) -> Patient:
    fields = ("name", "birth_date", "sex", *(("issuer",) if source.id == patient.id else ()))
    return patient.model_copy(update={name: getattr(patient, name) or getattr(source, name) for name in fields})
