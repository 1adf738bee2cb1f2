"""Resolve a patient's fact history to one value per fact at first diagnosis, or to a conflict."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from itertools import combinations

from gbm_cds.domain.chart import EntryDisagreement
from gbm_cds.domain.dates import count_days_between, get_date_range
from gbm_cds.domain.facts import FACT_DEFINITIONS, Fact
from gbm_cds.patients.hl7_mapping.rules import ResolutionWindows
from gbm_cds.patients.text_extraction.sentence import HISTOLOGY, INTEGRATED, WORKING
from gbm_cds.patients.text_extraction.tissue import BROAD_DIAGNOSES

_TREATMENTS = ("surgery_date", "radiotherapy_date", "chemotherapy_date")


def select_candidates(history: Sequence[Fact], windows: ResolutionWindows) -> dict[str, list[Fact]]:
    """For each fact, the statements with an equal right to give its value. The first is the most exact."""
    facts_by_name = {name: [fact for fact in history if fact.name == name] for name in FACT_DEFINITIONS}
    treatments = [fact for name in _TREATMENTS for fact in facts_by_name[name]]
    first_diagnosis = _select_first_diagnosis(facts_by_name, treatments, windows)
    tissue = [fact for fact in history if fact.specimen and fact.when and fact.method != WORKING]
    start = str(first_diagnosis[0].value) if first_diagnosis else min((fact.when for fact in tissue), default="")
    specimens = {fact.specimen for fact in tissue if _is_within_days(start, fact.when, windows.episode_days)}

    def is_in_episode(fact: Fact) -> bool:
        return (
            not (start and fact.when)
            or fact.specimen in specimens
            or _is_within_days(start, fact.when, windows.episode_days)
        )

    candidates_by_name = {}
    for name, facts in facts_by_name.items():
        match FACT_DEFINITIONS[name].resolution:
            case "first_diagnosis":
                facts = first_diagnosis
            case "earliest":
                facts = _sort_by_date(facts)[:1]
            case "latest":
                facts = sorted(facts, key=lambda fact: fact.event_date)[-1:]
            case "nearest_diagnosis":
                facts = _select_performance_score(facts, start, windows)
            case "treatment_state":
                facts = _select_treatment_state(facts, treatments)
            case "constant":
                facts = sorted(facts, key=lambda fact: -len(str(fact.value)))
            case "timeline_only":
                facts = []
            case "first_episode":
                current = [fact for fact in facts if is_in_episode(fact)]
                # A glioma stays a glioma, even if the first report on it is missing.
                facts = _select_by_precedence(name, current or (facts if name.startswith("diagnosis") else []))
        candidates_by_name[name] = facts
    if any(fact.method == "resection" and is_in_episode(fact) for fact in facts_by_name["surgery_date"]):
        candidates_by_name["resection"] = [fact for fact in candidates_by_name["resection"] if fact.value != "biopsy"]
    return {name: facts for name, facts in candidates_by_name.items() if facts}


def are_consistent(facts: Sequence[Fact]) -> bool:
    """A partial date agrees with any date within it."""
    return all(
        first.value == second.value or _do_dates_overlap(first, second) for first, second in combinations(facts, 2)
    )


def is_overruled(fact: Fact, manual_facts: Mapping[str, Fact], windows: ResolutionWindows) -> bool:
    """Return whether a typed value removes `fact` from the history. It removes no result, and no separate event."""
    if fact.name == "death_date" and "dead" in manual_facts and manual_facts["dead"].value == "no":
        return True
    if fact.name not in manual_facts or is_laboratory_result(fact):
        return False
    definition = FACT_DEFINITIONS[fact.name]
    day, manual_date = fact.event_date, manual_facts[fact.name].event_date
    if definition.resolution == "treatment_state":
        return not "" < manual_date < day
    if definition.scope != "event":
        return True
    if definition.value_type == "date":
        return day < manual_date or _is_within_days(day, manual_date, windows.episode_days)
    return not day


def is_laboratory_result(fact: Fact) -> bool:
    return fact.origin == "feed" and FACT_DEFINITIONS[fact.name].scope == "specimen" and fact.method != WORKING


def find_entry_disagreements(
    manual_facts: Iterable[Fact], feed_candidates: Mapping[str, Sequence[Fact]]
) -> list[EntryDisagreement]:
    """A person overrules the results that the chart held at the time, and never one that came later."""
    disagreements = []
    for entered in manual_facts:
        results = [
            fact
            for fact in feed_candidates.get(entered.name, ())
            if is_laboratory_result(fact) and fact.value not in (entered.value, *BROAD_DIAGNOSES)
        ]
        if entered.known_results is None:  # stored by a release that didn't record them
            later_results = [fact for fact in results if fact.status == "corrected"]
        else:
            later_results = [fact for fact in results if fact.result_key not in entered.known_results]
        if results:
            laboratory = (later_results or results)[0]
            disagreements.append(
                EntryDisagreement(entered=entered, laboratory=laboratory, is_entry_used=not later_results)
            )
    return disagreements


def _select_first_diagnosis(
    facts_by_name: dict[str, list[Fact]], treatments: Sequence[Fact], windows: ResolutionWindows
) -> list[Fact]:
    dates = facts_by_name["diagnosis_date"]
    chosen = _sort_by_date(_prefer_facts(dates, lambda fact: fact.method != WORKING))[:1]
    if not chosen:
        return []
    proven = [fact for fact in facts_by_name["diagnosis"] if fact.method in (HISTOLOGY, INTEGRATED)]
    # A low-grade glioma may be watched for years, and the models count from its pathology. Any other earlier trace
    # means that this diagnosis was not the first.
    known = [fact for fact in facts_by_name["diagnosis"] if fact in proven or fact.value != "low_grade_glioma"]
    treated = [fact for fact in facts_by_name["treatment"] if fact.value == "treated"]
    start = str(chosen[0].value)
    # The pathologist saw a tumour that was already known, and the coder dated the admission for it.
    if chosen[0].method == WORKING and any(
        _is_within_days(start, fact.when or start, windows.episode_days) for fact in proven
    ):
        return []
    earlier = [
        fact
        for fact in (*known, *treated, *treatments, *facts_by_name["recurrence_date"])
        if fact.event_date
        and fact.event_date < start
        and not _is_within_days(start, fact.event_date, windows.episode_days)
    ]
    return [*chosen, *earlier[:1]]


def _select_by_precedence(name: str, facts: list[Fact]) -> list[Fact]:
    if name == "diagnosis_basis":
        return _prefer_facts(facts, lambda fact: fact.value == "pathology")
    facts = _prefer_facts(facts, lambda fact: fact.method != WORKING)
    facts = _prefer_facts(facts, lambda fact: fact.status != "preliminary")
    if any(fact.method == INTEGRATED for fact in facts):
        facts = [fact for fact in facts if fact.method != HISTOLOGY]
    for vague in (*BROAD_DIAGNOSES, "biopsy"):
        if vague != "low_grade_glioma" or not any(fact.value == "glioblastoma" for fact in facts):
            facts = [fact for fact in facts if fact.value != vague] or facts
    return facts


def _select_performance_score(facts: list[Fact], start: str, windows: ResolutionWindows) -> list[Fact]:
    """The last score up to the diagnosis, or else the first after it. Later ones would give the outcome away."""
    dated = [fact for fact in facts if fact.when]
    if start:
        before = [
            fact
            for fact in dated
            if fact.when <= start and _is_within_days(start, fact.when, windows.score_before_days)
        ]
        after = [
            fact for fact in dated if fact.when > start and _is_within_days(start, fact.when, windows.score_after_days)
        ]
    else:
        before, after = dated, []
    day = max((fact.when for fact in before), default="") or min((fact.when for fact in after), default="")
    return [fact for fact in facts if fact.when in ("", day)]


def _select_treatment_state(facts: list[Fact], treatments: Sequence[Fact]) -> list[Fact]:
    """The latest word on it. "Untreated" conflicts with any treatment before it."""
    day = max((fact.when for fact in facts), default="")
    latest = [fact for fact in facts if fact.when == day]
    if any(fact.value == "untreated" for fact in latest):
        latest += [fact for fact in (*facts, *treatments) if fact.value != "untreated" and "" < fact.event_date < day][
            :1
        ]
    return latest


def _sort_by_date(facts: Sequence[Fact]) -> list[Fact]:
    """By the last day that each can mean, so that an exact date comes before the month that holds it."""
    return sorted(facts, key=lambda fact: get_date_range(fact.event_date)[1] if fact.event_date else date.min)


def _prefer_facts(facts: list[Fact], predicate: Callable[[Fact], bool]) -> list[Fact]:
    return [fact for fact in facts if predicate(fact)] or facts


def _do_dates_overlap(first: Fact, second: Fact) -> bool:
    is_date = first.name == second.name and FACT_DEFINITIONS[first.name].value_type == "date"
    return is_date and not count_days_between(first.event_date, second.event_date)


def _is_within_days(first_date: str, second_date: str, days: int) -> bool:
    return count_days_between(first_date, second_date) <= days
