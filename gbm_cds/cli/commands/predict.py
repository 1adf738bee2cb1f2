from pathlib import Path
from typing import Annotated

import typer

from gbm_cds.cli import table_options
from gbm_cds.cli.options import IncludeShadow, OptionalSite


def command(
    table: table_options.TableArgument,
    out: Annotated[Path, typer.Option(help="The CSV file to write.", dir_okay=False)],
    site: OptionalSite = None,
    include_shadow: IncludeShadow = False,
    column: table_options.ColumnOption = None,
    value: table_options.ValueOption = None,
    constant: table_options.ConstantOption = None,
    sheet: table_options.SheetOption = None,
    encoding: table_options.EncodingOption = None,
    mapping: table_options.MappingOption = None,
) -> None:
    """Add prognoses to a table of patients at diagnosis.

    Its columns are facts, such as age, sex, grade, idh, mgmt, karnofsky and resection.
    """
    import gc

    from gbm_cds.cli.row_counts import format_left_out
    from gbm_cds.config.site import Site
    from gbm_cds.domain.codes import DISCLAIMER
    from gbm_cds.domain.errors import InvalidInputError
    from gbm_cds.pipeline.table_prediction import predict_spreadsheet
    from gbm_cds.prognosis import long_survival
    from gbm_cds.spreadsheets.csv_writer import write_columns
    from gbm_cds.spreadsheets.facts import describe_unread_columns
    from gbm_cds.spreadsheets.radiomics import find_radiomic_columns
    from gbm_cds.spreadsheets.suggestions import describe_suggestions

    table, table_mapping = table_options.resolve_table_options(table, mapping, sheet, encoding, column, value, constant)
    if out.exists() and out.samefile(table):
        raise InvalidInputError(f"--out would overwrite {table}; give it another name.")
    if out.suffix.lower() in (".xlsx", ".xls"):
        raise InvalidInputError(f"The result is a CSV file; name it {out.with_suffix('.csv')}.")
    gc.set_threshold(1_000_000)  # a large table is millions of objects, and none is garbage
    result = predict_spreadsheet(table, Site.open_existing(site), include_shadow, table_mapping)
    source, columns = result.table, result.columns
    suggestion = describe_suggestions(source)
    if result.missing_facts and result.left_out.total() == len(source):
        raise InvalidInputError(
            f"No row of {table} gets a prognosis, since none has {' or '.join(result.missing_facts)}; name the column "
            f"with --column, or give one value for all with --constant, as in --constant grade=4. {suggestion}".strip()
        )
    write_columns(out, [*source.headers, *columns], [*source.source_columns, *columns.values()])

    lines = [describe_unread_columns(source, find_radiomic_columns(source)), suggestion]
    lines += (
        f"{name}: given for {len(source) - columns[name].count('')} of {len(source)} patients"
        for name in result.finding_names
    )
    lines.append(format_left_out(result.left_out, f"of {len(source)} rows got no prognosis"))
    if any(columns[long_survival.LONG_SURVIVAL_TARGET.name]):
        lines.append(f"What {long_survival.LONG_SURVIVAL_TARGET.name} means: {long_survival.INTERPRETATION_NOTE}")
    print(*filter(None, lines), f"Wrote {out}; each _note column says why a value is absent. {DISCLAIMER}", sep="\n")
