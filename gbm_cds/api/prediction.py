"""`predict_table`: prognoses for a table of patients."""

from collections.abc import Mapping

import pandas as pd

from gbm_cds.api.arguments import PathArgument, resolve_site, resolve_table_path
from gbm_cds.pipeline.table_prediction import predict_spreadsheet
from gbm_cds.spreadsheets.mapping import TableMapping, resolve_table


def predict_table(
    table: PathArgument | pd.DataFrame,
    *,
    site: PathArgument | None = None,
    include_shadow: bool = False,
    columns: Mapping[str, str] | None = None,
    values: Mapping[str, Mapping[str, str | float]] | None = None,
    constants: Mapping[str, str | float] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Return `table`, one patient at diagnosis a row, with each finding's value, `_low`, `_high` and `_note` columns.

    An abstention is NaN, with its reason in the note. A file's own columns stay text. `columns`, `values`, `constants`,
    `sheet` and `encoding` are the keys of a mapping file, which `table` may also name.
    """
    options = {"columns": columns, "values": values, "constants": constants, "sheet": sheet, "encoding": encoding}
    with resolve_table_path(table) as path:
        path, file_mapping = resolve_table(path)
        fields = file_mapping.model_dump() | {name: value for name, value in options.items() if value is not None}
        result = predict_spreadsheet(path, resolve_site(site), include_shadow, TableMapping.from_fields(fields))
    if isinstance(table, pd.DataFrame):
        source = table
    else:
        source = pd.DataFrame(dict(enumerate(result.table.source_columns))).set_axis(result.table.headers, axis=1)
    return source.assign(
        **{
            name: cells if name.endswith("_note") else [float(cell or "nan") for cell in cells]
            for name, cells in result.columns.items()
        }
    )
