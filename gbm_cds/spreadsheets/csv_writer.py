"""Writes CSV files whose cells a spreadsheet application cannot execute as formulas."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

_NUMBER = re.compile(r"[+-]?[\d.,]*([eE][+-]?\d+)?")


def escape_formula(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula; the apostrophe keeps it text."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(cell) else cell


def write_csv(path: Path, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    write_columns(path, headers, [*zip(*rows, strict=True)])


def write_columns(path: Path, headers: Sequence[str], columns: Sequence[Sequence[str]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(_escape_column(headers))
        writer.writerows(zip(*map(_escape_column, columns), strict=True))


def _escape_column(cells: Sequence[str]) -> Iterable[str]:
    escaped = {cell: escape_formula(cell) for cell in set(cells)}  # most cells repeat
    return map(escaped.__getitem__, cells)
