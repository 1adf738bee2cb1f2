"""A table of slides, one a row, gathered by patient."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import FactValue
from gbm_cds.spreadsheets.cells import is_blank, parse_numbers
from gbm_cds.spreadsheets.facts import FACT_COLUMNS, parse_facts
from gbm_cds.spreadsheets.table import Spreadsheet, TableSource, read_table
from gbm_cds.training.evaluation.splitting import parse_test_mask

COLUMNS = (
    "patient",
    "patient_id",
    "slide",
    "outline",
    "microns_per_pixel",
    "hospital",
    "survival_days",
    "glioma",
    "split",
)


@dataclass(frozen=True)
class SlideRow:
    path: Path
    annotation: Path | None
    microns_per_pixel: float | None


@dataclass(frozen=True)
class SlidePatient:
    id: str
    facts: dict[str, FactValue] = field(default_factory=dict)  # with hospital, survival_days, glioma and split
    slides: list[SlideRow] = field(default_factory=list)


def read_rows(source: TableSource) -> tuple[Spreadsheet, str]:
    """Return the table of `source`, and the name of its patient identifier column."""
    table = read_table(source, (*COLUMNS, *FACT_COLUMNS))
    identifier = "patient_id" if "patient_id" in table.names else "patient"
    table.require_columns(identifier)
    return table, identifier


def iter_row_facts(table: Spreadsheet) -> Iterator[dict[str, FactValue]]:
    days = parse_numbers(table, "survival_days", (0, 50_000))
    columns = zip(table.rows, parse_facts(table), days, parse_test_mask(table), strict=True)
    for (_, row), facts, survived, is_test in columns:
        if row.get("glioma", "").lower() not in ("", "yes", "no"):
            raise table.create_cell_error("glioma", row["glioma"], "write yes or no")
        if row.get("split"):
            facts["split"] = "test" if is_test else "train"
        facts |= {name: row[name].lower() for name in ("hospital", "glioma") if not is_blank(row.get(name, ""))}
        yield facts | ({} if survived is None else {"survival_days": survived})


def read_patients(source: TableSource) -> list[SlidePatient]:
    table, identifier = read_rows(source)
    table.require_columns("slide")
    patients: dict[str, SlidePatient] = {}
    scales = parse_numbers(table, "microns_per_pixel", (0.05, 100))
    for (line, row), facts, microns in zip(table.rows, iter_row_facts(table), scales, strict=True):
        if not (row[identifier] and row["slide"]):
            raise InvalidInputError(f"{table}, line {line}: every row needs a {identifier} and a slide.")
        directory = table.path.absolute().parent  # a cluster's worker has another working directory
        slide, annotation = (directory / row[name] if row.get(name) else None for name in ("slide", "outline"))
        if missing_files := [file for file in (slide, annotation) if file and not file.exists()]:
            raise InvalidInputError(f"{table}, line {line}: there is no {missing_files[0]}.")
        patient = patients.setdefault(row[identifier], SlidePatient(row[identifier]))
        for name, value in facts.items():
            if patient.facts.setdefault(name, value) != value:
                raise InvalidInputError(
                    f"{table}, line {line}: {name} differs from this patient's earlier row; correct one."
                )
        assert slide
        patient.slides.append(SlideRow(slide, annotation, microns))
    return list(patients.values())
