"""The sheets of an xlsx file, with each cell as the text that a CSV would hold."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile
from zlib import error as DecompressionError

from openpyxl import load_workbook

from gbm_cds.domain.errors import InvalidInputError

MAX_INFLATED_BYTES = 256 * 2**20
MAX_CELL_COUNT = 10_000_000
_FORMAT_TOKEN = re.compile(r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|(?P<symbol>.)')


@dataclass(frozen=True)
class Sheet:
    name: str
    is_hidden: bool
    lines: list[tuple[int, list[str]]]  # row number and cells, without the empty rows


def read_sheets(path: Path) -> list[Sheet]:
    try:
        with path.open("rb") as file:
            # zipfile never inflates a member beyond its declared size.
            inflated_bytes = sum(member.file_size for member in ZipFile(file).infolist())
            if inflated_bytes > MAX_INFLATED_BYTES:
                raise InvalidInputError(
                    f"{path} inflates to {inflated_bytes // 2**20} MiB, and the limit is "
                    f"{MAX_INFLATED_BYTES // 2**20} MiB; save the sheet of patients as CSV."
                )
            return _read_worksheets(path, load_workbook(file, read_only=True, data_only=True).worksheets)
    except (BadZipFile, DecompressionError, KeyError, ParseError, SyntaxError) as error:
        raise InvalidInputError(
            f"{path} is not a readable xlsx workbook; save it again, without a password."
        ) from error


def _read_worksheets(path: Path, worksheets: list[Any]) -> list[Sheet]:
    sheets, cell_count = [], 0
    for worksheet in worksheets:
        worksheet.reset_dimensions()  # some writers understate them, which would drop rows
        lines = []
        for row_number, row in enumerate(worksheet.iter_rows(), 1):
            cell_count += len(row) or 1
            if cell_count > MAX_CELL_COUNT:
                raise InvalidInputError(
                    f"{path} has more than {MAX_CELL_COUNT:,} cells; save the sheet of patients as CSV."
                )
            if any(cells := [*map(_format_cell, row)]):
                lines.append((row_number, cells))
        sheets.append(Sheet(worksheet.title, worksheet.sheet_state != "visible", lines))
    return sheets


def _format_cell(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()[:10]
    if isinstance(value, int | float) and not isinstance(value, bool):
        tokens = _parse_number_format(cell.number_format)
        if ("symbol", "%") in tokens:
            return f"{value * 100:.12g}%"  # a Ki-67 typed as 15% is stored as 0.15
        if value >= 0 and value == int(value) and _is_identifier_format(tokens):
            return _format_identifier(int(value), tokens)
    return unicodedata.normalize("NFC", str(value)).strip()


@lru_cache(maxsize=256)
def _parse_number_format(number_format: str) -> tuple[tuple[str, str], ...]:
    """Return the kind and text of each token of the section for positive numbers (ECMA-376 part 1, 18.8.31)."""
    section = re.sub(r"\[[^\]]*\]|_.", "", number_format).split(";")[0]
    return tuple((match.lastgroup or "", match[match.lastgroup or 0]) for match in _FORMAT_TOKEN.finditer(section))


def _is_identifier_format(tokens: tuple[tuple[str, str], ...]) -> bool:
    """Return whether tokens pad a number with zeros or prefix it, as `00000` and `"MR"0` do."""
    symbols = "".join(text for kind, text in tokens if kind == "symbol")
    has_prefix = bool(tokens) and tokens[0][0] != "symbol"
    return bool(re.fullmatch(r"[0#\- ]*0[0#\- ]*", symbols)) and (symbols.count("0") > 1 or has_prefix)


def _format_identifier(value: int, tokens: tuple[tuple[str, str], ...]) -> str:
    """Fill the digit placeholders of tokens from the right. The first takes any digits that are left."""
    placeholders = [index for index, (kind, text) in enumerate(tokens) if kind == "symbol" and text in "0#"]
    texts, digits = [text for _, text in tokens], str(value)
    for index in reversed(placeholders):
        digit_count = len(digits) if index == placeholders[0] else 1
        texts[index] = digits[-digit_count:] or texts[index].replace("#", "")
        digits = digits[:-digit_count]
    return "".join(texts).strip()
