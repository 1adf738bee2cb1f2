"""Group commit: threads that write at the same time share one transaction, and so one fsync."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from gbm_cds.store.database import Database


@dataclass(eq=False)
class PendingWrite:
    operation: Callable[[Connection], None]
    is_committed: bool = False


class GroupCommitter:
    def __init__(self, database: Database) -> None:
        self._database, self._leader_lock = database, threading.Lock()
        self._queue: list[PendingWrite] = []

    def commit_operation(self, operation: Callable[[Connection], None]) -> None:
        """Return once `operation` is committed. It may run twice, so it must have no effect outside the transaction."""
        self._queue.append(write := PendingWrite(operation))
        with self._leader_lock:
            if write in self._queue and len(self._queue) > 1:
                # If the batch fails, each thread repeats its own operation below, so that only the faulty one raises.
                with suppress(Exception):
                    self._commit_batch([self._queue.pop(0) for _ in range(len(self._queue))])
            elif write in self._queue:
                self._queue.remove(write)
            if not write.is_committed:
                self._commit_batch([write])

    def _commit_batch(self, batch: list[PendingWrite]) -> None:
        with self._database.begin_transaction() as connection:
            for pending in batch:
                pending.operation(connection)
        for pending in batch:
            pending.is_committed = True
