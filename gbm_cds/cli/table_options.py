"""The options that say how a table of patients is to be read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from gbm_cds.spreadsheets.mapping import TableMapping

_PANEL = "Reading the table"

TableArgument = Annotated[
    Path, typer.Argument(help="A CSV or xlsx file, one patient a row.", exists=True, dir_okay=False)
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=HEADER", help="Read the column HEADER as NAME. Repeatable.", rich_help_panel=_PANEL),
]
ValueOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME:CELL=VALUE",
        help="Read CELL as VALUE, or as unknown if VALUE is empty. Repeatable.",
        rich_help_panel=_PANEL,
    ),
]
ConstantOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="A value for every row. Repeatable.", rich_help_panel=_PANEL),
]
SheetOption = Annotated[str | None, typer.Option(metavar="NAME", help="Read only this sheet.", rich_help_panel=_PANEL)]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of a text file; utf-8 by default.", rich_help_panel=_PANEL)
]
MappingOption = Annotated[
    Path | None,
    typer.Option(help="A TOML file that holds these options.", exists=True, dir_okay=False, rich_help_panel=_PANEL),
]


def resolve_table_options(
    table: Path,
    mapping_path: Path | None,
    sheet: str | None,
    encoding: str | None,
    columns: list[str] | None,
    values: list[str] | None,
    constants: list[str] | None,
) -> tuple[Path, TableMapping]:
    """Return the table's path and its mapping. Options override the mapping file."""
    from gbm_cds.spreadsheets.mapping import TableMapping, resolve_table

    table, mapping = resolve_table(table)
    mapping = TableMapping.from_file(mapping_path) if mapping_path else mapping
    return table, mapping.add_options(sheet, encoding, columns or (), values or (), constants or ())
