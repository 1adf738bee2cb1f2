"""A copy of a site that a daemon can be started on, made while the daemon runs."""

import shutil
from contextlib import suppress
from pathlib import Path

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.store.files import create_directory, sync_tree
from gbm_cds.store.restore import RESTORE_MARKER_FILE
from gbm_cds.store.store import SQLITE_FILE, STORE_DIRECTORY, Store


def create_backup(store: Store, target: Path) -> None:
    """The database goes first: a file is on disk before any row names it, so none that the copy names is missed."""
    site, partial = store.files.root.parent, target.with_name(f"{target.name}.partial")
    if target.exists() or partial.exists() or site.resolve() in target.resolve().parents:
        raise InvalidInputError(
            f"The target {target} must be a new directory outside the site, with no {partial.name} beside it."
        )
    create_directory(partial / STORE_DIRECTORY)
    if store.database.engine.name == "sqlite":
        with store.database.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(partial / STORE_DIRECTORY / SQLITE_FILE),))
    for directory in (site, *filter(Path.is_dir, site.rglob("*"))):
        if directory != store.files.incoming:
            _copy_files(directory, partial / directory.relative_to(site))
    (partial / STORE_DIRECTORY / RESTORE_MARKER_FILE).touch()
    sync_tree(partial)
    partial.rename(target)


def _copy_files(source: Path, target: Path) -> None:
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file in source.glob("*"):
        if file.is_file() and not file.name.startswith(SQLITE_FILE):
            with suppress(FileNotFoundError):  # retention has removed it meanwhile
                shutil.copy2(file, target)
