"""Writes a DataFrame as CSV, xlsx or Parquet. No text cell becomes a formula."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.spreadsheets.csv_writer import write_csv


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    write_csv(path, [*frame.columns], frame.astype("string").fillna("").to_numpy().tolist())


def _write_xlsx(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as writer:
        frame.replace(ILLEGAL_CHARACTERS_RE, "\N{REPLACEMENT CHARACTER}", regex=True).to_excel(writer, index=False)
        for cell in (cell for row in writer.book.active.iter_rows() for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    frame.to_parquet(path, index=False)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": _write_csv,
    ".xlsx": _write_xlsx,
    ".parquet": _write_parquet,
}


def validate_frame_path(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InvalidInputError(f"{path} must end in one of {', '.join(_WRITERS)}.")


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    validate_frame_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as staging_path:
        _WRITERS[path.suffix.lower()](frame.convert_dtypes(), staging_path)
