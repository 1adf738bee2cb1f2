"""Parses columns of numbers and dates.

An ambiguous cell is resolved by the convention that other cells in its column establish.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from math import inf, isfinite

from gbm_cds.spreadsheets.table import Spreadsheet, to_snake_case

_BLANK = re.compile(
    r"|n_?a|nan|null|none|n_?d|missing|pending|unk(nown)?|nos|nos_nec"
    r"|not_(available|applicable|known|done|tested|evaluated|assessed|reported)"
)
_NUMBER_BY_MARK = {
    mark: re.compile(rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?")
    for mark, group in (".,", ",.")
}
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%d-%b-%y")
_DATE_FORMATS = {
    "": ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", *_NAMED_MONTHS),
    "day first": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"),
    "month first": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"),
}
_TIME_OF_DAY = re.compile(r"[T ]\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?(Z|[+-]\d\d:?\d\d)?$")


def is_blank(text: str) -> bool:
    return "+" not in text and bool(_BLANK.fullmatch(to_snake_case(text)))


def parse_numbers(
    table: Spreadsheet, name: str, limits: tuple[float, float] = (-inf, inf), unit: str = "", step: float | None = None
) -> list[float | None]:
    """Parse column `name` as multiples of `step` within `limits`; `unit` is a pattern for an optional suffix."""
    low, high = limits

    def parse_candidates(text: str) -> dict[str, float]:
        number_text = re.sub(rf"\s*({unit})$", "", re.sub(r"\s", " ", text.lower().replace("−", "-").replace("’", "'")))
        candidates = {
            mark: float(re.sub(rf"[^\de+\-{mark}]", "", number_text).replace(",", "."))
            for mark, pattern in _NUMBER_BY_MARK.items()
            if pattern.fullmatch(number_text)
        }
        return {
            mark: value
            for mark, value in candidates.items()
            if isfinite(value) and low <= value <= high and not (step and value % step)
        }

    def parse_cell(text: str) -> dict[str, float]:
        candidates = parse_candidates(text)
        # Only where a semicolon frees the comma for decimals can 1.234 be over a thousand.
        return {".": candidates["."]} if "." in candidates and "." in text and table.separator != ";" else candidates

    bounds = f" from {low:g} to {high:g}" if isfinite(high) else f" of {low:g} or more" if isfinite(low) else ""
    form = f"a multiple of {step}" if step else "with no thousands separator"
    return _resolve_column(table, name, parse_cell, f"write one number{bounds}, {form}")


def parse_dates(table: Spreadsheet, name: str) -> list[str | None]:
    """Parse column `name` as ISO dates, which may be a year or a month alone."""
    return _resolve_column(table, name, _parse_date_candidates, "write the date as year-month-day, such as 2024-03-14")


def _parse_date_candidates(text: str) -> dict[str, str]:
    date_text = _TIME_OF_DAY.sub("", text).replace(",", "")
    if re.fullmatch(r"(19|20)\d\d(-(0[1-9]|1[0-2]))?", date_text):
        return {"": date_text}
    date_text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", date_text)
    candidates = {}
    for order, formats in _DATE_FORMATS.items():
        for date_format in formats:
            with suppress(ValueError):
                if (day := datetime.strptime(date_text, date_format).date()).year >= 1900:
                    candidates[order] = day.isoformat()
    return candidates


def _resolve_column[Value](
    table: Spreadsheet, name: str, parse_candidates: Callable[[str], Mapping[str, Value]], advice: str
) -> list[Value | None]:
    """Resolve each cell of column `name` to one value.

    `parse_candidates` returns a cell's value under each convention that can parse it.
    """
    column = table.get_column(name)
    candidates_by_text = {text: parse_candidates(text) for text in dict.fromkeys(column) if not is_blank(text)}
    established_conventions = {
        convention for candidates in candidates_by_text.values() if len(candidates) == 1 for convention in candidates
    }
    values: dict[str, Value] = {}
    problems: dict[str, str] = {}
    for text, candidates in candidates_by_text.items():
        possible_values = {candidates[convention] for convention in established_conventions & candidates.keys()} or set(
            candidates.values()
        )
        if len(possible_values) != 1:
            ambiguity = (
                f"that could be {' or '.join(sorted(map(str, possible_values)))}, so " if possible_values else ""
            )
            problems[text] = f"{ambiguity}{advice}, or leave it empty"
        else:
            values[text] = possible_values.pop()
    if problems:
        raise table.create_column_error(name, problems)
    return [values.get(text) for text in column]
