"""The chart's part of a report in words: laboratory results, other facts, and the treatment timeline."""

from collections.abc import Iterator
from typing import NamedTuple

from gbm_cds.domain.chart import MarkerResult
from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.domain.findings import Report
from gbm_cds.domain.formatting import format_fact_value, get_fact_title
from gbm_cds.domain.treatment_timeline import TreatmentTimeline

MAX_LISTED_CHANGES = 4  # of the steroid dose, and of the Karnofsky score: the latest
_ORIGIN_LABELS = {"manual": "typed in", "imported": "imported"}
_SURGERY_TITLES = {"gross_total": "Gross total resection", "subtotal": "Subtotal resection", "biopsy": "Biopsy"}
_DRUG_TITLES = {"pcv": "PCV", "tumour_treating_fields": "Tumour-treating fields"}


class LaboratoryRow(NamedTuple):
    name: str
    title: str
    result: str
    detail: str  # its specimen and date

    @property
    def value(self) -> str:
        return f"{self.result} ({self.detail})" if self.detail else self.result


class TimelineRow(NamedTuple):
    date: str
    text: str


def list_laboratory_rows(report: Report) -> list[LaboratoryRow]:
    """Return every specimen's results, and nothing that a person entered."""
    results = [result for result in report.markers if result.origin == "feed"]
    described_names = {*(result.name for result in report.markers), *report.entered_facts}
    # A report that an earlier release stored has its markers among its facts alone.
    results += [
        MarkerResult(name=name, value=value)
        for name, value in report.facts.items()
        if _is_marker(name) and name not in described_names
    ]
    return [
        LaboratoryRow(
            result.name,
            get_fact_title(result.name),
            format_fact_value(result.value),
            ", ".join(filter(None, (result.specimen, result.date))),
        )
        for result in results
    ]


def describe_facts(report: Report) -> list[str]:
    """Return the facts other than laboratory results, each marked if a person entered it."""
    descriptions = []
    for name, value in report.facts.items():
        if (origin := report.entered_facts.get(name)) or not _is_marker(name):
            # Beside a timeline with later values, an undated one would pass for the present.
            is_baseline = name in ("karnofsky", "ecog", "resection") and "diagnosis_date" in report.facts
            remarks = ", ".join(filter(None, ("at diagnosis" * is_baseline, _ORIGIN_LABELS.get(origin or ""))))
            descriptions.append(f"{get_fact_title(name)}: {format_fact_value(value)}" + f" ({remarks})" * bool(remarks))
    return descriptions


def list_timeline_rows(timeline: TreatmentTimeline) -> list[TimelineRow]:
    """Oldest first."""
    rows = [
        *(TimelineRow(day, "Progression") for day in timeline.progression_dates),
        *(TimelineRow(item.date, _SURGERY_TITLES.get(item.extent or "", "Surgery")) for item in timeline.surgeries),
        *_list_therapy_rows(timeline),
        *(
            TimelineRow(dose.date, f"Dexamethasone {amount:g} mg a day, or equivalent" if amount else "Off steroids")
            for dose in timeline.steroid_doses[-MAX_LISTED_CHANGES:]
            for amount in [dose.dexamethasone_mg_per_day]
        ),
        *(
            TimelineRow(score.date, f"Karnofsky {score.score}")
            for score in timeline.karnofsky_scores[-MAX_LISTED_CHANGES:]
        ),
    ]
    return sorted(rows, key=lambda row: row.date)


def _list_therapy_rows(timeline: TreatmentTimeline) -> Iterator[TimelineRow]:
    for course in timeline.radiotherapy_courses:
        title = f"Radiotherapy, {course.dose_gy:g} Gy" if course.dose_gy else "Radiotherapy"
        ending = f"until {course.end}" if course.end else "no end recorded"
        yield TimelineRow(course.start or str(course.end), f"{title}, {ending if course.start else 'completed'}")
    for drug in timeline.drug_courses:
        details = (
            f"{_DRUG_TITLES.get(drug.drug, drug.drug.capitalize())} (line {drug.line})",
            "" if drug.is_start_stated else "started by then",
            f"until {drug.end}" if drug.end else "no end recorded",
        )
        yield TimelineRow(drug.start, ", ".join(filter(None, details)))


def _is_marker(name: str) -> bool:
    return name != "diagnosis" and name in FACT_DEFINITIONS and FACT_DEFINITIONS[name].scope == "specimen"
