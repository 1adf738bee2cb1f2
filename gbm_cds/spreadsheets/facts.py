"""Parses facts from a table's columns. Ambiguous cells are rejected."""

import re
import shlex
from collections.abc import Collection, Sequence

from gbm_cds.domain.facts import FACT_DEFINITIONS, FactValue
from gbm_cds.spreadsheets import aliases
from gbm_cds.spreadsheets.cells import is_blank, parse_dates, parse_numbers
from gbm_cds.spreadsheets.table import (
    CellErrorCollector,
    InvalidCellsError,
    Spreadsheet,
    find_column,
    remove_legend,
    to_snake_case,
)

_IDH_GENE_COLUMNS = [
    (gene, f"{gene}_status", f"{gene}_mutation", f"{gene}_mutation_status") for gene in ("idh1", "idh2")
]
# For `read_table`'s `expected`.
FACT_ALIAS_COLUMNS = tuple(name for fact in FACT_DEFINITIONS.values() for name in (fact.name, *fact.column_aliases))
FACT_COLUMNS = (*FACT_ALIAS_COLUMNS, *_IDH_GENE_COLUMNS[0], *_IDH_GENE_COLUMNS[1])
MAX_LISTED_HEADERS = 30

_UNITS = {"age": r"y|yrs?|years?", "ki67": "%", "karnofsky": "%"}
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4}


def find_fact_columns(table: Spreadsheet) -> dict[str, str]:
    """Map each fact to its column: the one with the fact's name, otherwise one with a known alias."""
    columns = {fact: column for fact in FACT_DEFINITIONS if (column := find_column(table, fact))}
    gene_columns = _find_idh_gene_columns(table)
    return columns if "idh" in columns or not gene_columns else columns | {"idh": gene_columns[0]}


def describe_unread_columns(table: Spreadsheet, used_columns: Collection[str]) -> str:
    """List the headers that are neither facts nor in `used_columns`, so that a misspelt header is noticed."""
    unread_headers = list_unread_headers(table, used_columns)
    excess = f", and {len(unread_headers) - MAX_LISTED_HEADERS} more" * (len(unread_headers) > MAX_LISTED_HEADERS)
    return f"Not read as facts: {', '.join(unread_headers[:MAX_LISTED_HEADERS])}{excess}" if unread_headers else ""


def list_unread_headers(table: Spreadsheet, used_columns: Collection[str]) -> list[str]:
    columns = find_fact_columns(table)
    gene_columns = _find_idh_gene_columns(table)
    read_columns = {*columns.values(), *used_columns, *(gene_columns if columns.get("idh") in gene_columns else ())}
    return [
        remove_legend(header)
        for header, name in zip(table.headers, table.names, strict=True)
        if header and name not in read_columns
    ]


def parse_facts(table: Spreadsheet) -> list[dict[str, FactValue]]:
    """One mapping for each row, without the facts that it leaves blank. Raises one error for all bad cells."""
    if table.facts is not None:
        return [dict(facts) for facts in table.facts]
    patients: list[dict[str, FactValue]] = [{} for _ in range(len(table))]
    columns, collector = find_fact_columns(table), CellErrorCollector()
    for fact, column in columns.items():
        with collector.collect_errors():
            for facts, value in zip(patients, parse_fact_column(table, fact, column), strict=True):
                if value is not None:
                    facts[fact] = value
    gene_columns = _find_idh_gene_columns(table)
    for column in gene_columns[1:] if columns.get("idh") in gene_columns else ():
        with collector.collect_errors():
            for facts, value in zip(patients, parse_fact_column(table, "idh", column), strict=True):
                if value == "mutant":
                    facts["idh"] = value
    if "diagnosis" in columns:
        with collector.collect_errors():
            _add_qualifiers(table, columns["diagnosis"], patients)
    collector.raise_errors()
    return patients


def parse_fact_column(table: Spreadsheet, fact: str, column: str) -> Sequence[FactValue | None]:
    """A column's cells, read as values of `fact`."""
    definition = FACT_DEFINITIONS[fact]
    if definition.choices or fact == "grade":
        return _parse_categorical_column(table, fact, column)
    if not definition.limits:
        return parse_dates(table, column)
    values = parse_numbers(table, column, definition.limits, _UNITS.get(fact, ""), definition.step)
    return [int(value) if value is not None and value.is_integer() else value for value in values]


def _find_idh_gene_columns(table: Spreadsheet) -> list[str]:
    """Return the columns of IDH1 and then IDH2. IDH2 alone is too rare a mutation to stand for IDH."""
    columns = [next((name for name in names if name in table.names), "") for names in _IDH_GENE_COLUMNS]
    return [*filter(None, columns)] if columns[0] else []


def _parse_categorical_column(table: Spreadsheet, fact: str, column: str) -> list[FactValue | None]:
    cells = table.get_column(column)
    header = f"{column}_{to_snake_case(table.get_header(column))}" if column in table.names else column
    values, problems = {}, {}
    for text in dict.fromkeys(cells):
        if is_blank(text):
            continue
        words = _split_diagnosis(text)[0] if fact == "diagnosis" else to_snake_case(text)
        # In snake_case, "-1" and "<3" would pass for 1 and 3, and "mutant?" or "codel-" for a result.
        values[text] = None if re.search(r"[<>≤≥?]|^-|-\W*$", text) else _parse_category(fact, words, header)
        if values[text] is None:
            choices = ", ".join(FACT_DEFINITIONS[fact].choices or "1234")
            option = shlex.quote(f"{fact if column in FACT_ALIAS_COLUMNS else column}:{text[:80]}=")
            problems[text] = f"write {choices}, or leave it empty; or map it with --value {option}VALUE"
    if problems:
        raise table.create_column_error(column, problems)
    return [values.get(text) for text in cells]


def _parse_category(fact: str, words: str, column: str = "") -> FactValue | None:
    if fact == "grade":
        match = re.fullmatch(aliases.GRADE, words)
        return (_ROMAN.get(match["grade"]) or int(match["grade"])) if match else None
    # Under a bare "MGMT", positive may be the immunostain, which suggests the opposite.
    header_patterns = {"methylated": aliases.YES, "unmethylated": aliases.NO} if "methylation" in column else {}
    if "mutation" in column:
        header_patterns = {"mutant": r"y|yes|true|1", "wildtype": r"n|no|false|0"}
    for value in FACT_DEFINITIONS[fact].choices:
        patterns = (
            value,
            aliases.VALUES.get(value),
            aliases.FACT_VALUES.get((fact, value)),
            header_patterns.get(value),
        )
        if any(pattern and re.fullmatch(pattern, words) for pattern in patterns):
            return value
    return None


def _split_diagnosis(diagnosis: str) -> tuple[str, dict[str, FactValue | None]]:
    """Split "Glioblastoma, IDH-wildtype, grade 4" into the tumour's name and the facts that it settles."""
    words, qualifiers = to_snake_case(diagnosis), {}
    for fact, pattern in aliases.QUALIFIERS.items():
        if match := re.search(rf"{pattern}(?=_|$)", words):
            qualifiers[fact] = _parse_category(fact, match["cell"])
            words = words.replace(match[0], "", 1)
    return words.removesuffix("_nos"), qualifiers


def _add_qualifiers(table: Spreadsheet, column: str, patients: list[dict[str, FactValue]]) -> None:
    cells = table.get_column(column)
    qualifiers = {text: _split_diagnosis(text)[1] for text in set(cells)}
    problems = [
        f"{table.locate_rows([index])}: the diagnosis is {text!r}, but {fact} is {facts[fact]}; correct one."
        for index, (text, facts) in enumerate(zip(cells, patients, strict=True))
        for fact, value in qualifiers[text].items()
        if value is not None and facts.setdefault(fact, value) != value
    ]
    if problems:
        raise InvalidCellsError(*problems)
