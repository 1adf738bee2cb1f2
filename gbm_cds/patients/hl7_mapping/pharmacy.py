"""Drug therapy and steroid doses, from pharmacy orders (RDE) and administration records (RAS)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.facts import FACT_DEFINITIONS, Fact, FactValue
from gbm_cds.hl7.message import Hl7Segment, find_segment, group_segments
from gbm_cds.hl7.timestamps import parse_date
from gbm_cds.patients.hl7_mapping.entries import PatientEntry
from gbm_cds.patients.hl7_mapping.observations import CodeMapping
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.text_extraction.vocabulary import TherapyPatterns

PHARMACY_TYPES = ("RDE", "RAS")
_DRUG_FIELDS = {"RXE": 2, "RXA": 5}
# ORC-1 (table 0119) and ORC-5 (table 0038).
_CANCELLED = {"CA", "OC", "CR"}
_STOPPED = {"DC", "OD", "DR", "HD", "OH", "HR"}
_NOT_GIVEN = ("RE", "NA")  # RXA-20, table 0322
_ONE_DAY = timedelta(days=1)


@dataclass(frozen=True)
class _OrderPeriod:
    """The days on which one version of an order is in force."""

    drug_text: str
    start: str
    end: str  # the last day; empty if open
    steroid_mg_per_day: float | None
    source: str


def list_drug_texts(entry: PatientEntry, rules: Hl7Rules) -> list[str]:
    return [_read_drug_text(segment, entry, rules) for segment in entry.segments if segment.name in _DRUG_FIELDS]


def extract_pharmacy_facts(entries: Sequence[PatientEntry], rules: Hl7Rules) -> tuple[list[Fact], list[str]]:
    """Return the facts, and the orders to be reviewed. `entries` are in the order sent."""
    therapy = rules.wording.therapy
    periods = _read_order_periods(entries, rules)
    facts = [*_derive_steroid_changes(periods, therapy), *_read_administrations(entries, rules)]
    review = []
    for period in periods:
        for drug in therapy.find_drugs(period.drug_text):
            facts.append(_create_fact("drug_start", drug, period.start, period.source, "RXE-2"))
            if period.end:
                facts.append(_create_fact("drug_stop", drug, period.end, period.source, "RXE-2"))
        if period.steroid_mg_per_day is None and therapy.find_steroid(period.drug_text):
            review.append(f"{period.source}: {period.drug_text} [it gives no single daily steroid dose]")
    return facts, review


def _read_order_periods(entries: Sequence[PatientEntry], rules: Hl7Rules) -> list[_OrderPeriod]:
    periods_by_order: defaultdict[tuple[str, str], list[_OrderPeriod]] = defaultdict(list)
    for entry in entries:
        for segments in group_segments(entry.segments, "ORC") if entry.message.type == "RDE" else ():
            orc = segments[0]
            periods = periods_by_order[entry.message.origin, orc.get_text(2) or orc.get_text(3) or entry.source]
            control_codes = {orc.get_text(1), orc.get_text(5)}
            effective_date = parse_date(orc.get_text(15), orc.get_text(9)) or entry.sent_date
            period = _read_order(segments, effective_date, entry, rules)
            if control_codes & _CANCELLED:
                periods.clear()
            elif control_codes & _STOPPED:
                periods[:] = _truncate_periods(periods or filter(None, [period]), effective_date)
            elif period:
                # A changed order keeps its first start, and the change holds from when it was made.
                start = max(period.start, effective_date) if periods else period.start
                last_day = (get_date_range(start)[0] - _ONE_DAY).isoformat()
                periods[:] = [*_truncate_periods(periods, last_day), replace(period, start=start)]
    return [
        period
        for periods in periods_by_order.values()
        for period in periods
        if not period.end or period.start <= period.end
    ]


def _truncate_periods(periods: Sequence[_OrderPeriod] | Iterator[_OrderPeriod], last_day: str) -> list[_OrderPeriod]:
    return [replace(period, end=min(period.end or last_day, last_day)) for period in periods]


def _read_order(
    segments: Sequence[Hl7Segment], effective_date: str, entry: PatientEntry, rules: Hl7Rules
) -> _OrderPeriod | None:
    therapy, rxe = rules.wording.therapy, find_segment(segments, "RXE")
    drug_text = _read_drug_text(rxe, entry, rules) if rxe.line else ""
    if not therapy.is_mentioned(drug_text) or not _is_systemic(drug_text, segments, therapy):
        return None
    # The timing is in TQ1 from v2.5, where the one after RXE is the pharmacy's own. Before, it is in RXE-1 or ORC-7.
    timings = [segment for segment in segments[segments.index(rxe) :] if segment.name == "TQ1"]
    tq1 = timings[0] if timings else find_segment(segments, "TQ1")
    legacy_timing = (rxe, 1) if any(rxe.get_components(1)[1:]) else (segments[0], 7)

    def get_legacy_timing(component: int) -> str:
        return legacy_timing[0].get_text(legacy_timing[1], component)

    if not (start := parse_date(tq1.get_text(7), get_legacy_timing(4)) or effective_date):
        return None
    schedule = " ".join((*tq1.get_components(3), tq1.get_text(9), tq1.get_text(10), *map(get_legacy_timing, (2, 6))))
    amount_mg, steroid = _read_milligrams(rxe, 3, 5), therapy.find_steroid(drug_text)
    is_fixed_dose = len(timings) < 2 and rxe.get_text(4) in ("", rxe.get_text(3))
    dose_mg = therapy.compute_daily_dose(steroid, amount_mg, schedule) if steroid and amount_mg else None
    end = parse_date((timings[-1] if timings else tq1).get_text(8), get_legacy_timing(5))
    return _OrderPeriod(drug_text, start, end, dose_mg if is_fixed_dose else None, entry.source)


def _derive_steroid_changes(periods: Sequence[_OrderPeriod], therapy: TherapyPatterns) -> Iterator[Fact]:
    """On each day the orders that began last are in force; two that begin together, as morning and noon, add up."""
    steroid_periods = [period for period in periods if therapy.find_steroid(period.drug_text)]
    dosed_periods = [period for period in steroid_periods if period.steroid_mg_per_day is not None]
    sources = {(get_date_range(p.end)[1] + _ONE_DAY).isoformat(): p.source for p in dosed_periods if p.end}
    for day, source in (sources | {period.start: period.source for period in dosed_periods}).items():
        active = [period for period in steroid_periods if period.start <= day <= (period.end or day)]
        doses_mg = [p.steroid_mg_per_day for p in active if p.start == max(period.start for period in active)]
        if None not in doses_mg:
            yield from _create_dose_fact(sum(filter(None, doses_mg)), day, source, "RXE-3")


def _read_administrations(entries: Sequence[PatientEntry], rules: Hl7Rules) -> Iterator[Fact]:
    therapy = rules.wording.therapy
    records: dict[tuple[str, str], tuple[Hl7Segment, str]] = {}
    for entry in entries:
        for segments in group_segments(entry.segments, "RXA") if entry.message.type == "RAS" else ():
            rxa = segments[0]
            drug_text = _read_drug_text(rxa, entry, rules)
            records.pop(key := (drug_text, rxa.get_text(3)), None)
            is_given = rxa.get_text(20) not in _NOT_GIVEN and rxa.get_text(21) != "D"
            if is_given and parse_date(rxa.get_text(3)) and _is_systemic(drug_text, segments, therapy):
                records[key] = rxa, entry.source
    doses_by_day: defaultdict[date, list[tuple[float | None, str]]] = defaultdict(list)
    for (drug_text, given_at), (rxa, source) in records.items():
        day = parse_date(given_at)
        yield from (_create_fact("drug_use", drug, day, source, "RXA-5") for drug in therapy.find_drugs(drug_text))
        if (steroid := therapy.find_steroid(drug_text)) and len(given_at) >= len("YYYYMMDD"):
            amount_mg = _read_milligrams(rxa, 6, 7)
            doses_by_day[get_date_range(day)[0]].append((amount_mg and amount_mg * steroid.dexamethasone_mg, source))
    for given_on, doses in doses_by_day.items():
        # Only a day between two others with doses is known to be whole.
        is_whole_day = given_on - _ONE_DAY in doses_by_day and given_on + _ONE_DAY in doses_by_day
        if is_whole_day and all(dose_mg for dose_mg, _ in doses):
            total_mg = sum(dose_mg or 0 for dose_mg, _ in doses)
            yield from _create_dose_fact(total_mg, given_on.isoformat(), doses[-1][1], "RXA-6")


def _read_drug_text(segment: Hl7Segment, entry: PatientEntry, rules: Hl7Rules) -> str:
    return CodeMapping(rules, entry.sender).map_value(segment.get_components(_DRUG_FIELDS[segment.name]))


def _is_systemic(drug_text: str, segments: Sequence[Hl7Segment], therapy: TherapyPatterns) -> bool:
    return not therapy.not_systemic.search(" ".join((drug_text, *find_segment(segments, "RXR").get_components(1))))


def _read_milligrams(segment: Hl7Segment, amount_field: int, unit_field: int) -> float | None:
    amount = segment.get_text(amount_field)
    is_number = amount.isascii() and amount.replace(".", "", 1).isdecimal()
    return float(amount) if is_number and segment.get_text(unit_field).lower() == "mg" else None


def _create_dose_fact(dose_mg: float, day: str, source: str, field: str) -> Iterator[Fact]:
    if FACT_DEFINITIONS["steroid_dose_mg"].is_valid(dose_mg):
        yield _create_fact("steroid_dose_mg", round(dose_mg, 2), day, source, field)


def _create_fact(name: str, value: FactValue, day: str, source: str, field: str) -> Fact:
    return Fact(name=name, value=value, when=day, source=source, rule=field)
