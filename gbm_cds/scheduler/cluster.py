"""Runs functions on a Dask cluster whose workers share the site's file system."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.progress import MapFunction
from gbm_cds.network.peers import is_loopback

CONNECT_TIMEOUT_SECONDS = 10
MAX_CONCURRENT_TASKS = 64


class DaskCluster:
    def __init__(self, address: str) -> None:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        if parts.scheme != "tls" and not is_loopback(parts.hostname or ""):
            raise InvalidInputError(f"Patient data would go to {address} in the clear; use a tls:// scheduler.")
        self._address = address
        self._client: Any = None
        self._connection_lock = threading.Lock()

    def run_function(self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
        """Run `function` on a worker, one with a GPU if any has one.

        Raises ConnectionError if the scheduler is unreachable or has no workers.
        """
        client = self._get_client()
        try:
            worker_infos = client.scheduler_info(n_workers=-1)["workers"].values()
        except OSError as error:
            raise ConnectionError(f"The Dask scheduler at {self._address} doesn't answer") from error
        if not worker_infos:
            raise ConnectionError(f"The Dask scheduler at {self._address} has no workers")
        resources = {"GPU": 1} if any(worker["resources"].get("GPU") for worker in worker_infos) else None
        # In a partial, since Dask would take tuples and strings among the arguments for parts of its own graph.
        future = client.submit(_call_function, partial(function, *arguments), pure=False, resources=resources)
        try:
            return future.result(timeout)
        except TimeoutError:
            _terminate_task(client, future)
            raise
        finally:
            future.release()

    def close(self) -> None:
        if self._client:
            self._client.close(timeout=2)

    def _get_client(self) -> Any:
        try:
            from distributed import Client
        except ImportError as error:
            raise InvalidInputError("A cluster needs Dask; install gbm-cds with its `cluster` extra.") from error
        with self._connection_lock:
            if not (self._client and self._client.status == "running"):
                try:
                    self._client = Client(self._address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
                except OSError as error:
                    raise ConnectionError(f"The Dask scheduler at {self._address} can't be reached") from error
                except (RuntimeError, TypeError, ValueError) as error:
                    raise InvalidInputError(
                        f"{self._address} can't be used; check it, and Dask's TLS settings."
                    ) from error
            return self._client


@contextmanager
def open_parallel_map(address: str | None) -> Iterator[MapFunction]:
    """Yield a `map` function that runs on the Dask scheduler at `address`, or in this process if `address` is empty."""
    if not address:
        yield map
        return
    cluster, thread_pool = DaskCluster(address), ThreadPoolExecutor(MAX_CONCURRENT_TASKS)
    try:
        yield lambda function, *items: thread_pool.map(partial(cluster.run_function, function), *items)
    except ConnectionError as error:
        raise InvalidInputError(f"{error}.") from error
    finally:
        thread_pool.shutdown(wait=False, cancel_futures=True)
        cluster.close()


def _terminate_task(client: Any, future: Any) -> None:
    """Cancel `future`, and end the worker process that runs it, since Dask can't interrupt a task's thread.

    The worker's nanny starts a new process, and the scheduler reassigns the worker's other tasks.
    """

    def list_assigned_workers() -> list[str]:
        return [address for address, keys in client.processing().items() if future.key in keys]

    addresses, deadline = list_assigned_workers(), time.monotonic() + CONNECT_TIMEOUT_SECONDS
    future.cancel()
    while list_assigned_workers() and time.monotonic() < deadline:  # or the scheduler would start it elsewhere
        time.sleep(0.05)
    if addresses:
        client.run(_exit_if_executing, future.key, workers=addresses, on_error="ignore")


def _exit_if_executing(task_key: str, dask_worker: Any) -> None:
    if task_key in dask_worker.active_keys:
        os._exit(1)


def _call_function(function: Callable[[], Any]) -> Any:
    return function()
