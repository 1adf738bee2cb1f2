"""The period of treatment that a scan belongs to. Scans are compared only within one period."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from gbm_cds.domain.comparison import ComparedScan
from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.treatment_timeline import RadiotherapyCourse, TreatmentTimeline
from gbm_cds.findings.rano.rules import ResponseTimingRules

PeriodCause = Literal["untreated", "surgery", "radiotherapy", "drug_line", "manual"]


@dataclass(frozen=True)
class TreatmentPeriod:
    cause: PeriodCause
    event_date: str  # as the chart has it
    first_day: date  # scans from this day on belong to the period
    pretreatment_day: date | None = None  # the latest scan from this day on, before `first_day`, is the baseline

    def select_scans(self, scans: Sequence[ComparedScan]) -> list[ComparedScan]:
        """Return the period's scans among `scans`, which are oldest first. The first is the baseline."""
        pretreatment = [scan for scan in scans if (self.pretreatment_day or date.max) <= scan.day < self.first_day]
        return [*pretreatment[-1:], *(scan for scan in scans if scan.day >= self.first_day)]

    @property
    def baseline_description(self) -> str:
        return {
            "untreated": "the first scan of the untreated tumour",
            "surgery": f"the first scan after the surgery of {self.event_date}",
            "radiotherapy": f"the first scan after the radiotherapy of {self.event_date}",
            "drug_line": f"the scan at the line of therapy that began on {self.event_date}",
            "manual": "the scan that a person chose",
        }[self.cause]


def get_radiotherapy_days(course: RadiotherapyCourse, rules: ResponseTimingRules) -> tuple[date, date]:
    """Return the earliest day on which `course` can have started, and the latest on which it can have ended."""
    duration = timedelta(rules.assumed_radiotherapy_days)
    if course.end:
        first_end, last_end = get_date_range(course.end)
        return get_date_range(course.start)[0] if course.start else first_end - duration, last_end
    assert course.start
    first_start, last_start = get_date_range(course.start)
    return first_start, last_start + duration


def find_recent_radiotherapy(
    day: date, timeline: TreatmentTimeline, rules: ResponseTimingRules
) -> RadiotherapyCourse | None:
    """Return the course during which, or within `pseudoprogression_days` of which, `day` lies."""
    for course in timeline.radiotherapy_courses:
        start, end = get_radiotherapy_days(course, rules)
        if start <= day <= end + timedelta(rules.pseudoprogression_days):
            return course
    return None


def find_surgery_between(first_day: date, last_day: date, timeline: TreatmentTimeline) -> str | None:
    """Return the date of the latest surgery that may lie between two scans, their own days included."""
    for surgery in reversed(timeline.surgeries):
        earliest, latest = get_date_range(surgery.date)
        if earliest <= last_day and latest >= first_day:
            return surgery.date
    return None


def find_period(day: date, timeline: TreatmentTimeline, rules: ResponseTimingRules) -> TreatmentPeriod | None:
    """Return the period that `day` lies in, or None if the timeline has no treatment before it."""
    local = [period for period in _list_local_periods(timeline, rules) if period.first_day <= day]
    periods = [*local, *_list_drug_periods(day, timeline, local, rules)]
    if not periods and (course := find_recent_radiotherapy(day, timeline, rules)):  # during a first treatment
        return TreatmentPeriod("radiotherapy", course.start or "", get_radiotherapy_days(course, rules)[0])
    return max(periods, key=lambda period: period.first_day, default=None)


def _list_local_periods(timeline: TreatmentTimeline, rules: ResponseTimingRules) -> Iterator[TreatmentPeriod]:
    for surgery in timeline.surgeries:
        yield TreatmentPeriod("surgery", surgery.date, get_date_range(surgery.date)[1] + timedelta(1))
    for course in timeline.radiotherapy_courses:
        dates = " to ".join(filter(None, (course.start, course.end)))
        yield TreatmentPeriod("radiotherapy", dates, get_radiotherapy_days(course, rules)[1] + timedelta(1))


def _list_drug_periods(
    day: date, timeline: TreatmentTimeline, local: Sequence[TreatmentPeriod], rules: ResponseTimingRules
) -> Iterator[TreatmentPeriod]:
    for index, start in enumerate(timeline.line_start_dates):
        earliest, latest = get_date_range(start)
        local_day = max((period.first_day for period in local if period.first_day <= latest), default=None)
        is_adjuvant = index == 0 and (
            (local_day and (earliest - local_day).days <= rules.adjuvant_days)
            or find_recent_radiotherapy(earliest, timeline, rules)
        )
        if latest < day and not is_adjuvant:
            pretreatment_day = max(earliest - timedelta(rules.pretreatment_scan_days), local_day or date.min)
            yield TreatmentPeriod("drug_line", start, latest + timedelta(1), pretreatment_day)
