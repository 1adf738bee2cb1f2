"""The connection to the database, whose schema is brought up to date on opening."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Executable, Row, create_engine, event, inspect, text
from sqlalchemy.engine import URL
from sqlalchemy.exc import SQLAlchemyError

from gbm_cds.domain.errors import InvalidInputError

MIGRATIONS = Path(__file__).parent / "migrations"
SQLITE_PRAGMAS = (
    "busy_timeout = 30000",
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
)


class Database:
    def __init__(self, url: str | URL) -> None:
        # SQLite has one writer, and makes the others sleep and retry. A lock hands over at once.
        self._write_lock = threading.RLock()
        try:
            # Parameters hold patient data, which an error's text would carry into the log.
            self.engine = create_engine(url, hide_parameters=True, pool_pre_ping=not isinstance(url, URL))
            if self.engine.name == "sqlite":
                event.listen(self.engine, "connect", _set_pragmas)
            self._migrate_schema()
        except (SQLAlchemyError, ImportError) as error:
            cause = str(getattr(error, "orig", error)).splitlines()[0].rstrip(".")
            raise InvalidInputError(f"The database can't be opened: {cause}.") from error

    def fetch_rows(self, query: Executable) -> Sequence[Row[Any]]:
        with self.engine.connect() as connection:
            return connection.execute(query).all()

    def fetch_values(self, query: Executable) -> list[Any]:
        return [row[0] for row in self.fetch_rows(query)]

    @contextmanager
    def begin_transaction(self) -> Iterator[Connection]:
        with self._write_lock, self.engine.begin() as connection:
            yield connection

    def execute_statement(self, statement: Executable) -> int:
        """Returns the number of rows changed."""
        with self.begin_transaction() as connection:
            return connection.execute(statement).rowcount

    def truncate_wal(self) -> None:
        """Truncate SQLite's write-ahead log, which retains pages that `secure_delete` has overwritten."""
        if self.engine.name == "sqlite":
            with self._write_lock, self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _migrate_schema(self) -> None:
        known_versions = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("*.py"))
        with self.engine.connect() as connection:
            versioned = inspect(connection).has_table("alembic_version")
            stored_version = connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None
        if stored_version == known_versions[-1]:
            return
        if stored_version and stored_version not in known_versions:
            raise InvalidInputError("The database was written by a later release of gbm-cds; upgrade this one.")
        from alembic import command, config  # slow to import, and seldom needed

        with self.begin_transaction() as connection:
            if self.engine.name == "sqlite":  # its driver would commit each table by itself
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", "gbm_cds.store:migrations")
            command.upgrade(alembic, "head")


def _set_pragmas(connection: Any, _: Any) -> None:
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
