"""Connection checks of the destinations. They run in the background, and only while someone asks for the health."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass

from gbm_cds.delivery.transport import Transport
from gbm_cds.domain.errors import DeliveryError, InvalidInputError

MAX_AGE_SECONDS = 60


@dataclass(frozen=True)
class ProbeResult:
    checked_at: float
    error: str | None


class DestinationProbes:
    def __init__(self, transports: Mapping[str, Transport]) -> None:
        self._transports = transports
        self._results: dict[str, ProbeResult] = {}
        self._threads: dict[str, threading.Thread] = {}
        self._lock = threading.Lock()

    def get_result(self, destination: str) -> ProbeResult | None:
        return self._results.get(destination)

    def refresh_results(self, max_age_seconds: float = MAX_AGE_SECONDS, timeout_seconds: float = 0) -> None:
        """Check each destination whose result is older than `max_age_seconds`, waiting up to `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        with self._lock:
            self._threads = {name: thread for name, thread in self._threads.items() if thread.is_alive()}
            for name in self._transports.keys() - self._threads.keys():
                if name not in self._results or time.time() - self._results[name].checked_at > max_age_seconds:
                    self._threads[name] = threading.Thread(target=self._check_destination, args=(name,), daemon=True)
                    self._threads[name].start()
            threads = list(self._threads.values())
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _check_destination(self, name: str) -> None:
        try:
            self._transports[name].check_connection()
        except (DeliveryError, InvalidInputError) as error:
            self._results[name] = ProbeResult(time.time(), str(error))
        else:
            self._results[name] = ProbeResult(time.time(), None)
