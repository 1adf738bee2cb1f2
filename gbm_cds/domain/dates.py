"""Dates that may be known only to the year or the month."""

import re
from calendar import monthrange
from datetime import date

from gbm_cds.domain.record import Record

DAYS_PER_YEAR = 365.25


class AssessmentTime(Record):
    """When an assessment is made, and the last day on which the patient is known to have been alive."""

    today: date
    alive_on: date | None = None


def get_date_range(partial_date: str) -> tuple[date, date]:
    """The first and the last day that an ISO date such as 2026 or 2026-03 can mean."""
    year, *month_and_day = (int(part) for part in partial_date[:10].split("-"))
    if not month_and_day:
        return date(year, 1, 1), date(year, 12, 31)
    days = month_and_day[1:] or [1, monthrange(year, month_and_day[0])[1]]
    return date(year, month_and_day[0], days[0]), date(year, month_and_day[0], days[-1])


def compute_age(day: date, birth_date: date) -> int:
    return day.year - birth_date.year - ((day.month, day.day) < (birth_date.month, birth_date.day))


def is_partial_date(text: str) -> bool:
    """Return whether text is a calendar date in the form 2026, 2026-03 or 2026-03-14."""
    if not re.fullmatch(r"(1[89]|2\d)\d\d(-\d\d){0,2}", text, re.ASCII):
        return False
    try:
        get_date_range(text)
    except ValueError:
        return False
    return True


def count_days_between(first_date: str, second_date: str) -> int:
    """Return the smallest number of days that can separate two partial dates; 0 if they overlap."""
    (first_start, first_end), (second_start, second_end) = get_date_range(first_date), get_date_range(second_date)
    return max((first_start - second_end).days, (second_start - first_end).days, 0)


def is_before(first_date: str, second_date: str) -> bool:
    """Return whether every day that first_date can mean precedes every day that second_date can mean."""
    return get_date_range(first_date)[1] < get_date_range(second_date)[0]
