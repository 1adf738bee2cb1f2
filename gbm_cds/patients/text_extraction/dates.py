"""Dates as people write them in a sentence."""

import re
from typing import NamedTuple

from gbm_cds.hl7.timestamps import parse_date
from gbm_cds.patients.text_extraction.claims import AmbiguousTextError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
_MONTH += r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
_YEAR, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_FORMS = [
    re.compile(rf"{form}(?![\w/]|[-.]\d| ?(?:mg|c?Gy))", re.IGNORECASE)
    for form in (
        rf"{_YEAR}-(?P<month>\d\d)(?:-{_DAY})?",
        rf"(?:{_DAY}[ -])?{_MONTH},?[ -](?:of )?{_YEAR}",
        rf"{_MONTH} {_DAY},? {_YEAR}",
        rf"(?P<either>\d\d?)[/.-](?P<other>\d\d?)[/.-]{_YEAR}",
        rf"(?P<month>\d\d?)/{_YEAR}",
        _YEAR,
    )
]
_WORD_START = re.compile(r"(?<![\w/])(?<!\d[-.])\w")


class DateMention(NamedTuple):
    date: str
    start: int
    end: int


def parse_date_at(text: str, position: int) -> str:
    """Return the ISO date that starts at `position`, as partial as it is written. Empty if none does."""
    match = _match_date(text, position)
    return _parse_match(match) if match else ""


def find_dates(text: str) -> list[DateMention]:
    mentions: list[DateMention] = []
    for word in _WORD_START.finditer(text):
        if (not mentions or mentions[-1].end <= word.start()) and (match := _match_date(text, word.start())):
            if not (day := _parse_match(match)):
                raise AmbiguousTextError("it gives a date that doesn't exist")
            mentions.append(DateMention(day, *match.span()))
    return mentions


def _match_date(text: str, position: int) -> re.Match[str] | None:
    return next(filter(None, (form.match(text, position) for form in _FORMS)), None)


def _parse_match(match: re.Match[str]) -> str:
    parts = match.groupdict("")
    month, day_of_month = parts.get("month", ""), parts.get("day", "")
    if "either" in parts:
        month, day_of_month = sorted((parts["either"].zfill(2), parts["other"].zfill(2)))
        if month != day_of_month <= "12":
            raise AmbiguousTextError("day and month can be read either way")
    if month.isalpha():
        month = str(_MONTHS.index(month[:3].lower()) + 1)
    return parse_date(parts["year"] + "".join(part.zfill(2) for part in (month, day_of_month) if part))
