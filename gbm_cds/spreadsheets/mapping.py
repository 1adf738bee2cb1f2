"""How a table's own column names and codes translate into ours."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, ValidationError

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.record import Record
from gbm_cds.domain.validation import describe_validation_error
from gbm_cds.filesystem.text_files import read_toml_file


def _validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError as error:
        raise ValueError(f"{name!r} is not an encoding such as cp1252 or utf-16") from error
    return name


# TOML writes `grade = 4` without quotation marks.
CellText = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]


class TableMapping(Record):
    """The keys of `columns`, `values` and `constants` are our column names, such as `idh`."""

    table: str = ""  # in a mapping file: the table's path from that file, so that the file can be named in its place
    sheet: str = ""
    encoding: Annotated[str, AfterValidator(_validate_encoding)] = "utf-8"
    columns: dict[str, str] = {}  # the header of the table's column; empty to leave a column of that name unread
    values: dict[str, dict[str, CellText]] = {}  # what to read for each cell's text; empty for unknown
    constants: dict[str, CellText] = {}  # for every row

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return cls.from_fields(read_toml_file(path), f"In {path}")

    @classmethod
    def from_fields(cls, fields: object, location: str = "In the table's mapping") -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InvalidInputError(f"{location}, {describe_validation_error(error)}") from error

    def add_options(
        self,
        sheet: str | None,
        encoding: str | None,
        columns: Sequence[str],
        values: Sequence[str],
        constants: Sequence[str],
    ) -> Self:
        """Return this mapping overridden by command-line options of the forms NAME=TEXT and NAME:CELL=TEXT."""
        codes = {name: dict(texts) for name, texts in self.values.items()}
        for option in values:
            key, separator, text = option.rpartition("=")
            name, colon, cell = key.partition(":")
            if not (separator and colon):
                raise InvalidInputError(f"--value {option!r} is not NAME:CELL=VALUE, such as idh:0=wildtype.")
            codes.setdefault(name, {})[cell] = text
        return self.from_fields(
            {
                "sheet": sheet or self.sheet,
                "encoding": encoding or self.encoding,
                "columns": self.columns | _parse_assignments("--column", columns, "sex=Gender"),
                "values": codes,
                "constants": self.constants | _parse_assignments("--constant", constants, "grade=4"),
            }
        )


def resolve_table(path: Path) -> tuple[Path, TableMapping]:
    """Return the table that path means and its mapping. path is a table, or a mapping file that names one."""
    if path.suffix.lower() != ".toml":
        return path, TableMapping()
    mapping = TableMapping.from_file(path)
    if not mapping.table:
        raise InvalidInputError(f'{path} names no table; add a first line such as table = "patients.xlsx".')
    return path.parent / mapping.table, mapping


def _parse_assignments(option_name: str, options: Sequence[str], example: str) -> dict[str, str]:
    for option in options:
        if "=" not in option:
            raise InvalidInputError(f"{option_name} {option!r} has no '='; write it as in {option_name} {example}.")
    return dict(option.split("=", 1) for option in options)
