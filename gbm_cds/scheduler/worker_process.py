"""A long-lived worker process that is restarted when it dies or hangs."""

import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from pebble import ProcessPool

from gbm_cds.scheduler.job_functions import exit_with_parent


class WorkerProcess:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._lock, self._stopped = threading.Lock(), False
        self._pending_futures: list[Future[Any]]
        self._start_pool()

    def submit_job(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        with self._lock:
            self._pending_futures.append(self._pool.schedule(function, list(arguments), timeout=self._timeout_seconds))
            return self._pending_futures[-1]

    def restart_if_stalled(self) -> None:
        """Restart the pool if it has died or accepts no job.

        Pebble's timeout starts only when the worker accepts a job.
        """
        with self._lock:
            previous_futures, self._pending_futures = (
                self._pending_futures,
                [future for future in self._pending_futures if not future.done()],
            )
            if (
                not previous_futures
                or previous_futures != self._pending_futures
                or any(future.running() for future in previous_futures)
            ):
                self._last_progress_time = time.monotonic()
            if self._stopped or (
                self._pool.active and time.monotonic() - self._last_progress_time < self._timeout_seconds
            ):
                return
            abandoned_futures = self._pending_futures
            self._pool.stop()
            threading.Thread(target=self._pool.join, daemon=True).start()
            self._start_pool()
        # Outside the lock, since a future's callback may submit the next job.
        for future in abandoned_futures:
            with suppress(InvalidStateError):
                future.set_exception(TimeoutError())

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        self._pool.stop()
        self._pool.join()

    def _start_pool(self) -> None:
        # A fork would copy the listeners' sockets and locks.
        context: Any = multiprocessing.get_context("spawn")
        self._pool = ProcessPool(1, initializer=exit_with_parent, context=context)
        self._pending_futures = []
        self._last_progress_time = time.monotonic()
