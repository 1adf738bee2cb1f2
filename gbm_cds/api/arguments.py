"""Converts the arguments that the API's functions share."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError

if TYPE_CHECKING:
    import pandas as pd

type PathArgument = str | os.PathLike[str]


def resolve_site(site: PathArgument | None) -> Site:
    """Return the site in directory `site`, or the packaged defaults for None."""
    return Site.open_existing(None if site is None else Path(site))


def require_existing_path(path: PathArgument) -> Path:
    if not Path(path).exists():
        raise InvalidInputError(f"{path} doesn't exist.")
    return Path(path)


@contextmanager
def resolve_table_path(table: PathArgument | pd.DataFrame) -> Iterator[Path]:
    """Yield the path of `table`. A DataFrame goes through a private CSV file, so that one reader validates both."""
    if isinstance(table, str | os.PathLike):
        yield require_existing_path(table)
        return
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "DataFrame.csv"
        table.convert_dtypes().to_csv(path, index=False, na_rep="NA")
        yield path
