"""What a report says of a chart, and a digest of it."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from datetime import date

from gbm_cds.domain.chart import Chart, MarkerResult
from gbm_cds.domain.dates import is_before
from gbm_cds.domain.facts import FACT_DEFINITIONS, Fact
from gbm_cds.domain.formatting import format_fact_value, get_fact_title
from gbm_cds.patients.fact_resolution import is_laboratory_result
from gbm_cds.patients.treatment_timeline import build_treatment_timeline

# It moves with every visit, and printing it would reissue the report each time.
UNREPORTED_FACTS = {"last_contact_date"}
# Not drug therapy, whose orders may run past a death.
_EVENTS_IN_LIFE = ("surgery_date", "radiotherapy_date", "chemotherapy_date", "recurrence_date", "diagnosis_date")


def get_current_patient_id(chart: Chart) -> str:
    """Return the ID that the EHR now uses, which a merge changes."""
    return str(chart.identifier[0]) if chart.identifier else chart.patient.id


def list_marker_results(chart: Chart) -> list[MarkerResult]:
    """Return each specimen's results, and those that people entered, by marker and then oldest first."""
    facts = [*chart.history, *chart.facts.values()]
    results = []
    for name, definition in FACT_DEFINITIONS.items():
        if definition.scope != "specimen" or name == "diagnosis":
            continue
        statements = [
            fact for fact in facts if fact.name == name and (fact.origin != "feed" or is_laboratory_result(fact))
        ]
        # A specimen's integrated or final result replaces its histological or preliminary one.
        used = chart.facts.get(name)
        results += [
            MarkerResult(name=name, value=fact.value, specimen=fact.specimen, date=fact.when, origin=fact.origin)
            for fact in statements
            if not (used and used.specimen and fact.specimen == used.specimen and fact.value != used.value)
        ]
    return list(dict.fromkeys(results))


def describe_chart_problems(chart: Chart, scan_dates: Iterable[date] = ()) -> list[str]:
    """Return a sentence for each thing that a reader should check. `scan_dates` are those of the patient's MRI."""
    conflicts = [
        f"{get_fact_title(name)} is not used, since its sources disagree: "
        f"{' against '.join(sorted({format_fact_value(fact.value) for fact in facts}))}."
        for name, facts in chart.conflicts.items()
    ]
    return [*conflicts, *_describe_entry_disagreements(chart), *describe_impossible_dates(chart, scan_dates)]


def describe_impossible_dates(chart: Chart, scan_dates: Iterable[date]) -> list[str]:
    problems = [
        f"{get_fact_title(fact.name)} ({fact.event_date}) can't be right, since it is before the date of birth."
        for fact in chart.impossible_facts
    ]
    events = [(f"the MRI of {day}", day.isoformat()) for day in scan_dates]
    events += [(_describe_event(fact), fact.event_date) for fact in chart.history if fact.name in _EVENTS_IN_LIFE]
    for death_date in {fact.event_date for fact in chart.history if fact.name == "death_date"}:
        problems += [
            f"The date of death ({death_date}) is before {title}."
            for title, day in events
            if is_before(death_date, day)
        ]
    return sorted(set(problems))


def compute_chart_digest(chart: Chart) -> str:
    """Hash all of `chart` that can change a report. Messages that leave the digest the same reissue nothing."""
    content = {
        "values": {name: value for name, value in chart.values.items() if name not in UNREPORTED_FACTS},
        "entered": sorted(name for name, fact in chart.facts.items() if fact.origin != "feed"),
        "treatment_states": sorted({(fact.value, fact.when) for fact in chart.history if fact.name == "treatment"}),
        "timeline": build_treatment_timeline(chart).model_dump(exclude_defaults=True),
        "markers": [result.model_dump(exclude_defaults=True) for result in list_marker_results(chart)],
        "conflicts": {name: sorted({str(fact.value) for fact in facts}) for name, facts in chart.conflicts.items()},
        "entry_disagreements": [(item.entered.value, item.laboratory.value) for item in chart.entry_disagreements],
        "impossible": sorted({(fact.name, fact.event_date) for fact in chart.impossible_facts}),
        "preliminary": sorted(name for name, fact in chart.facts.items() if fact.status == "preliminary"),
        "identity_conflicts": chart.identity_conflicts,
        "patient": (get_current_patient_id(chart), str(chart.patient.birth_date), chart.patient.sex),
    }
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _describe_event(fact: Fact) -> str:
    return f"the {fact.name.removesuffix('_date')} of {fact.event_date}"


def _describe_entry_disagreements(chart: Chart) -> Iterator[str]:
    for disagreement in chart.entry_disagreements:
        title, result = get_fact_title(disagreement.entered.name), disagreement.laboratory
        typed, reported = format_fact_value(disagreement.entered.value), format_fact_value(result.value)
        detail = ", ".join(filter(None, (result.specimen, result.when)))
        reported += f" ({detail})" if detail else ""
        if disagreement.is_entry_used:
            yield f"{title} was typed in as {typed}, which is used; the laboratory reported {reported}."
        else:
            yield f"{title} was typed in as {typed}, which is not used: the laboratory has since reported {reported}."
