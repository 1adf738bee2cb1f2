"""Death and contact, from the fields of PID and PV1."""

from collections.abc import Iterator, Sequence

from gbm_cds.domain.facts import Fact
from gbm_cds.hl7.message import find_segment
from gbm_cds.hl7.timestamps import parse_date
from gbm_cds.patients.hl7_mapping.entries import PatientEntry

# Admission, transfer, discharge and registration. An update or a booking doesn't show that the patient is alive.
CONTACT_EVENTS = ("A01", "A02", "A03", "A04")
_CANCELS_VISIT, _CANCELS_DISCHARGE = "A11", "A13"
_EXPIRED = ("20", "40", "41", "42")  # PV1-36, table 0112


def extract_vital_status(entries: Sequence[PatientEntry]) -> Iterator[Fact]:
    """`entries` are in the order sent."""
    cancelled_visits = {_get_visit_number(entry) for entry in entries if entry.message.event == _CANCELS_VISIT} - {""}
    for entry in entries:
        if entry.message.event in CONTACT_EVENTS and _get_visit_number(entry) not in cancelled_visits:
            yield from _read_contact(entry)
    yield from _resolve_deaths(entries)


def may_change_vital_status(entry: PatientEntry) -> bool:
    """Return whether `entry` reports a death or cancels a visit. What undoes a death matters only beside one."""
    return _reports_death(entry) or entry.message.event == _CANCELS_VISIT


def list_vital_status_keys(entry: PatientEntry) -> Iterator[tuple[str, ...]]:
    """Yield keys that `entry` shares with every message that it can undo, or that can undo it."""
    if _reports_death(entry) or _denies_death(entry) or entry.message.event == _CANCELS_DISCHARGE:
        yield "death", entry.message.origin
    if entry.message.event in (*CONTACT_EVENTS, _CANCELS_VISIT) and (visit_number := _get_visit_number(entry)):
        yield "visit", visit_number


def _resolve_deaths(entries: Sequence[PatientEntry]) -> list[Fact]:
    """Only the system that reported a death can take it back: another may just not have heard."""
    deaths: dict[str, list[Fact]] = {}
    death_visits: dict[str, str] = {}
    for entry in entries:
        origin, visit_number = entry.message.origin, _get_visit_number(entry)
        if _reports_death(entry):
            death_date = _read_death_date(entry)
            known = [fact for fact in deaths.get(origin, []) if fact.name == "death_date" and not entry.pid.is_null(29)]
            dated = [_create_fact(entry, "death_date", death_date, death_date, "PID-29")] if death_date else known
            deaths[origin] = [_create_fact(entry, "dead", "yes", death_date or entry.sent_date, "PID-30"), *dated]
            death_visits[origin] = visit_number or death_visits.get(origin, "")
        elif _denies_death(entry) or (
            entry.message.event == _CANCELS_DISCHARGE and len({visit_number, death_visits.get(origin, "")} - {""}) < 2
        ):
            deaths.pop(origin, None)
    return [fact for facts in deaths.values() for fact in facts]


def _is_discharged_dead(entry: PatientEntry) -> bool:
    """A message that cancels a discharge often repeats the disposition that it cancels."""
    return find_segment(entry.segments, "PV1").get_text(36) in _EXPIRED and entry.message.event != _CANCELS_DISCHARGE


def _read_death_date(entry: PatientEntry) -> str:
    discharged_at = find_segment(entry.segments, "PV1").get_text(45) if _is_discharged_dead(entry) else ""
    return parse_date(entry.pid.get_text(29), discharged_at)


def _reports_death(entry: PatientEntry) -> bool:
    if entry.pid.is_null(29) and entry.pid.is_null(30):
        return False
    return bool(_read_death_date(entry)) or _is_discharged_dead(entry) or entry.pid.get_text(30).upper() == "Y"


def _denies_death(entry: PatientEntry) -> bool:
    pid = entry.pid
    return entry.message.type == "ADT" and (pid.get_text(30).upper() == "N" or pid.is_null(29) or pid.is_null(30))


def _get_visit_number(entry: PatientEntry) -> str:
    return find_segment(entry.segments, "PV1").get_text(19)


def _read_contact(entry: PatientEntry) -> Iterator[Fact]:
    visit, event = find_segment(entry.segments, "PV1"), find_segment(entry.message.segments, "EVN")
    timestamps = (visit.get_text(45), visit.get_text(44), event.get_text(6), event.get_text(2))
    if not _read_death_date(entry) and (contact_date := parse_date(*timestamps) or entry.sent_date):
        value = min(contact_date, entry.sent_date or contact_date)
        yield _create_fact(entry, "last_contact_date", value, contact_date, "PV1-44")


def _create_fact(entry: PatientEntry, name: str, value: str, when: str, field: str) -> Fact:
    return Fact(name=name, value=value, when=when, source=entry.source, rule=field)
