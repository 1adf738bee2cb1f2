"""Reads a CSV, TSV or xlsx file into text cells under snake_case column names."""

import csv
import io
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Self

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import FACT_DEFINITIONS, FactValue
from gbm_cds.spreadsheets.mapping import TableMapping, resolve_table

SEPARATORS = ",;\t|"
MAX_HEADER_ROW = 30
MAX_LISTED_LINES = 10
MAX_LISTED_PROBLEMS = 200

TableLine = tuple[int, list[str]]


class InvalidCellsError(InvalidInputError):
    """Lists every problem with a table's cells, one a line, so that one edit can mend them all."""

    def __str__(self) -> str:
        excess_count = len(self.args) - MAX_LISTED_PROBLEMS
        return "\n".join([*self.args[:MAX_LISTED_PROBLEMS], *[f"And {excess_count} more."] * (excess_count > 0)])


class CellErrorCollector:
    """Gathers the problems of several columns."""

    def __init__(self) -> None:
        self.problems: list[str] = []

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        try:
            yield
        except InvalidCellsError as error:
            self.problems += error.args

    def raise_errors(self) -> None:
        if self.problems:
            raise InvalidCellsError(*self.problems)


@dataclass(frozen=True)
class Spreadsheet:
    path: Path
    headers: tuple[str, ...]  # as typed
    names: tuple[str, ...]  # the same, in snake_case or as mapped
    lines: tuple[TableLine, ...]  # each as wide as the header
    separator: str  # empty for a workbook
    sheet_names: tuple[str, ...] = ()  # of each line, if they come from several sheets
    original: Spreadsheet | None = None  # before a mapping's values and constants were applied
    facts: tuple[Mapping[str, FactValue], ...] | None = None  # of each row, if they were never text

    @classmethod
    def from_records(cls, path: Path, records: Sequence[Mapping[str, FactValue]], columns: Sequence[str]) -> Self:
        """Build a table in memory, with at least `columns`. `path` names it, and is the base of relative paths."""
        names = tuple(dict.fromkeys([*(name for record in records for name in record), *columns]))
        lines = tuple(enumerate(([str(record.get(name, "")) for name in names] for record in records), 1))
        facts = tuple({name: record[name] for name in record.keys() & FACT_DEFINITIONS} for record in records)
        return cls(path, names, tuple(map(to_snake_case, names)), lines, ",", facts=facts)

    def __str__(self) -> str:
        return str(self.path)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        return ((number, dict(zip(self.names, cells, strict=True))) for number, cells in self.lines)

    @cached_property
    def columns(self) -> list[list[str]]:
        return [[cells[index] for _, cells in self.lines] for index in range(len(self.names))]

    @property
    def source_columns(self) -> list[list[str]]:
        """The columns as the file has them, and then any constants."""
        unmapped = self.original.columns if self.original else []
        return [*unmapped, *self.columns[len(unmapped) :]]

    def get_column(self, name: str) -> list[str]:
        """Return the cells of column `name`, or empty strings if there is no such column."""
        return self.columns[self.names.index(name)] if name in self.names else [""] * len(self)

    def get_header(self, name: str) -> str:
        return self.headers[self.names.index(name)]

    def require_columns(self, *names: str) -> None:
        if missing_names := [name for name in names if name not in self.names]:
            raise InvalidInputError(
                f"{self.path} has no column named {' or '.join(missing_names)}; add it, or rename one."
            )

    def locate_rows(self, indices: Sequence[int]) -> str:
        """Return the path and the line numbers of the rows at indices, for an error message."""
        numbers = [
            f"{self.lines[index][0]}" + (f" of sheet {self.sheet_names[index]!r}" if self.sheet_names else "")
            for index in indices[:MAX_LISTED_LINES]
        ]
        excess = f" and {len(indices) - len(numbers)} more" * (len(indices) > len(numbers))
        return f"{self.path}, line{'s' * (len(indices) > 1)} {', '.join(numbers)}{excess}"

    def create_cell_error(self, name: str, text: str, advice: str) -> InvalidCellsError:
        return self.create_column_error(name, {text: advice})

    def create_column_error(self, name: str, advice_by_text: Mapping[str, str]) -> InvalidCellsError:
        """Return an error that locates the cells of column `name` that equal each text, followed by its advice."""
        indices = defaultdict[str, list[int]](list)
        for index, text in enumerate(self.get_column(name)):
            indices[text].append(index)
        header = remove_legend(self.get_header(name))
        return InvalidCellsError(
            *(
                f"{self.locate_rows(indices[text])}: {header!r} is {text[:80]!r}; {advice}."
                for text, advice in advice_by_text.items()
            )
        )


type TableSource = Path | Spreadsheet


@dataclass(frozen=True)
class _LineSource:
    """One sheet of a workbook, or a text file under one separator."""

    read_lines: Callable[[], Iterator[TableLine]]
    separator: str = ""
    sheet_name: str = ""


class _HeaderMatcher:
    def __init__(self, expected: Collection[str], mapping: TableMapping) -> None:
        self._spellings = {to_snake_case(name).replace("_", ""): to_snake_case(name) for name in expected}
        self.expected_names = set(self._spellings.values())
        self._mapped_names = {to_snake_case(header): name for name, header in mapping.columns.items() if header}
        self._replaced_names = {
            alias
            for name in mapping.columns
            for alias in (name, *(FACT_DEFINITIONS[name].column_aliases if name in FACT_DEFINITIONS else ()))
        }

    def get_name(self, header: str) -> str:
        snake_case = to_snake_case(remove_legend(header))
        if mapped_name := self._mapped_names.get(to_snake_case(header)) or self._mapped_names.get(snake_case):
            return mapped_name
        name = self._spellings.get(snake_case.replace("_", ""), snake_case)
        return f"{name}_unread" if name in self._replaced_names else name

    def find_expected(self, cells: Sequence[str]) -> set[str]:
        return self.expected_names.intersection(map(self.get_name, cells))


def to_snake_case(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text.casefold()).strip("_")


def find_column(table: Spreadsheet, name: str) -> str | None:
    """Return the column of table that is called name or, if name is a fact, by one of its aliases."""
    if name in table.names:
        return name
    aliases = FACT_DEFINITIONS[name].column_aliases if name in FACT_DEFINITIONS else ()
    spellings = {alias.replace("_", "") for alias in aliases}
    columns = [column for column in table.names if column.replace("_", "") in spellings]
    if len(columns) > 1:
        raise InvalidInputError(
            f"In {table.path}, both {columns[0]} and {columns[1]} could be {name}; name one of them {name}."
        )
    return columns[0] if columns else None


def read_table(path: TableSource, expected: Collection[str], mapping: TableMapping | None = None) -> Spreadsheet:
    """Read the table at path, or the one that a mapping file at path names.

    The header is the row that holds most of the `expected` names, under any separator or on any sheet. Other sheets
    with the same expected names continue the table.
    """
    if isinstance(path, Spreadsheet):
        return path
    if mapping is None:
        path, mapping = resolve_table(path)
    matcher = _HeaderMatcher(expected, mapping)
    _check_mapped_names(mapping, matcher.expected_names)
    headed_sources = [
        (header, source) for source in _open_line_sources(path, mapping) if (header := _find_header(source, matcher))
    ]
    if not headed_sources:
        raise InvalidInputError(
            f"{path} has no header row with a known column name, such as {', '.join([*expected][:6])}."
        )
    best_header, best_source = max(headed_sources, key=lambda item: len(matcher.find_expected(item[0][1])))
    parts = []
    for header, source in headed_sources:
        names = matcher.find_expected(header[1])
        if source is best_source or (source.sheet_name and names == matcher.find_expected(best_header[1])):
            parts.append((source.sheet_name, _read_body(path, source, header, matcher)))
        elif source.sheet_name and len(names) > 1:
            raise InvalidInputError(
                f"In {path}, sheets {best_source.sheet_name!r} and {source.sheet_name!r} both hold patients, under "
                "different columns; choose one with --sheet, or `sheet` in a mapping file."
            )
    return _apply_mapping(_concatenate_sheets(parts), mapping)


def remove_legend(header: str) -> str:
    """Return header without a list of its values, as in "IDH = (mut, wt)"."""
    return re.sub(r"\s*=\s*[(\[].*", "", header, flags=re.DOTALL)


def _check_mapped_names(mapping: TableMapping, expected_names: set[str]) -> None:
    for name in (*mapping.columns, *mapping.values, *mapping.constants):
        if name not in expected_names:
            advice = "".join(f"; did you mean {match}?" for match in get_close_matches(name, expected_names, 1))
            raise InvalidInputError(f"The mapping names {name!r}, which is no column that is read{advice or '.'}")


def _open_line_sources(path: Path, mapping: TableMapping) -> list[_LineSource]:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        from gbm_cds.spreadsheets.workbook import read_sheets

        sheets = read_sheets(path)
        selected = [
            sheet for sheet in sheets if (sheet.name == mapping.sheet if mapping.sheet else not sheet.is_hidden)
        ]
        if not selected:
            names = ", ".join(repr(sheet.name) for sheet in sheets)
            raise InvalidInputError(f"{path} has no sheet named {mapping.sheet!r}; choose one of {names}.")
        return [_LineSource(sheet.lines.__iter__, sheet_name=sheet.name) for sheet in selected]
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InvalidInputError(f"{path} is in a format that is not read; save it as xlsx or CSV.")
    try:
        text = path.read_text(encoding=mapping.encoding)
    except UnicodeError as error:
        raise InvalidInputError(
            f"{path} is not {mapping.encoding} text ({error}); save it as 'CSV UTF-8' or as xlsx, or name its "
            "encoding, as with --encoding cp1252 or --encoding utf-16."
        ) from error
    # An ID must match the feed's, whichever way its accents were stored and its field was padded.
    text = unicodedata.normalize("NFC", text).removeprefix("\ufeff").replace("\0", "")
    return [_LineSource(partial(_read_csv_lines, path, text, separator), separator) for separator in SEPARATORS]


def _read_csv_lines(path: Path, text: str, separator: str) -> Iterator[TableLine]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield reader.line_num, [*map(sys.intern, map(str.strip, cells))]  # most cells repeat
    except csv.Error as error:
        raise InvalidInputError(f"{path}, line {reader.line_num}: {error}; check the quotation marks.") from error


def _find_header(source: _LineSource, matcher: _HeaderMatcher) -> TableLine | None:
    candidates: list[TableLine] = []
    with suppress(InvalidInputError):  # under the wrong separator, good quoting looks broken
        candidates.extend(islice(source.read_lines(), MAX_HEADER_ROW))
    header = max(candidates, key=lambda line: len(matcher.find_expected(line[1])), default=None)
    return header if header and matcher.find_expected(header[1]) else None


def _read_body(path: Path, source: _LineSource, header: TableLine, matcher: _HeaderMatcher) -> Spreadsheet:
    header_number, headers = header
    body = [
        line
        for line in source.read_lines()
        if line[0] > header_number and "".join(line[1]).strip("-") and line[1] != headers
    ]
    if source.sheet_name:  # a workbook's cells cannot shift, so those beyond the header are an unnamed column
        headers = headers + [""] * (max((len(cells) for _, cells in body), default=0) - len(headers))
    names = [matcher.get_name(text) or f"column_{index}" for index, text in enumerate(headers, 1)]
    for name in sorted(matcher.expected_names):
        if names.count(name) > 1:
            raise InvalidInputError(
                f"{path}, line {header_number}: two columns are named {name}; rename or remove one."
            )
    lines = tuple(_pad_line(path, line, headers) for line in body)
    return Spreadsheet(path, tuple(headers), tuple(names), lines, source.separator)


def _pad_line(path: Path, line: TableLine, headers: list[str]) -> TableLine:
    number, cells = line
    if len(cells) == len(headers):
        return line
    if any(cells[len(headers) :]):
        raise InvalidInputError(
            f"{path}, line {number}: {len(cells)} cells under {len(headers)} column names; "
            "put quotation marks around a value that holds the separator."
        )
    return number, (cells + [""] * len(headers))[: len(headers)]


def _concatenate_sheets(parts: Sequence[tuple[str, Spreadsheet]]) -> Spreadsheet:
    """Return the rows of all parts, each a sheet's name and table, under the union of their columns."""
    if len(parts) == 1:
        return parts[0][1]
    keys = [[(name, table.names[:index].count(name)) for index, name in enumerate(table.names)] for _, table in parts]
    headers = {
        key: header
        for (_, table), own in zip(parts, keys, strict=True)
        for key, header in zip(own, table.headers, strict=True)
    }
    lines, sheet_names = [], []
    for (sheet_name, table), own_keys in zip(parts, keys, strict=True):
        for number, cells in table.lines:
            row = dict(zip(own_keys, cells, strict=True))
            lines.append((number, [row.get(key, "") for key in headers]))
            sheet_names.append(sheet_name)
    names = tuple(name for name, _ in headers)
    return Spreadsheet(parts[0][1].path, tuple(headers.values()), names, tuple(lines), "", tuple(sheet_names))


def _apply_mapping(table: Spreadsheet, mapping: TableMapping) -> Spreadsheet:
    for name, header in mapping.columns.items():
        if header and name not in table.names:
            matches = get_close_matches(header, table.headers, 1)
            advice = f"; did you mean {matches[0]!r}?" if matches else "."
            raise InvalidInputError(f"{table.path} has no column headed {header!r} to read as {name}{advice}")
    if not (mapping.values or mapping.constants):
        return table
    codes = {}
    for name, texts in mapping.values.items():
        if not (column := find_column(table, name)):
            raise InvalidInputError(f"{table.path} has no column for {name}, whose values are mapped; map it too.")
        codes[table.names.index(column)] = {_normalise_code(cell): text for cell, text in texts.items()}
    for name in mapping.constants:
        if column := find_column(table, name):
            raise InvalidInputError(
                f"{name} is given as a constant, but {table.path} has the column {table.get_header(column)!r}; "
                f"drop the constant, or leave that column unread with --column {name}=."
            )
    lines = tuple((number, [*cells, *mapping.constants.values()]) for number, cells in table.lines)
    for index, texts in codes.items():
        for _, cells in lines:
            cells[index] = texts.get(_normalise_code(cells[index]), cells[index])
    headers, names = (*table.headers, *mapping.constants), (*table.names, *mapping.constants)
    return replace(table, headers=headers, names=names, lines=lines, original=table)


def _normalise_code(cell: str) -> str:
    """A program that exports a column with blanks writes the code 1 as 1.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(cell.casefold().split()))
