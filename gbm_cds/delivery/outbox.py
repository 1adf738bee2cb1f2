"""Sends pending deliveries, with identical bytes on every retry, until the destination acknowledges them."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gbm_cds.delivery.transport import Transport
from gbm_cds.domain.errors import (
    DeliveryError,
    DeliveryRefusedError,
    PeerUnreachableError,
    format_redacted_traceback,
)
from gbm_cds.store.deliveries import MAX_RETRY_DELAY_SECONDS, DeliveryRow
from gbm_cds.store.store import Store

log = logging.getLogger(__name__)

MAX_BATCH_SIZE = 100
MAX_LISTED_DELIVERIES = 1000
# A destination gets one connection at a time, and another only after each open one has made no progress for this long.
STALL_SECONDS = 2
# After this long on one artifact, the rest of its batch is left to other connections.
SPLIT_SECONDS = 10
MAX_CONNECTIONS = 8  # for first attempts, and as many again for retries of unconfirmed deliveries


def get_retry_delay_seconds(attempts: int) -> float:
    """Return exponential backoff capped at 30 s for the first 120 `attempts`, and 300 s afterwards."""
    return min(2**attempts, 30) if attempts < 120 else MAX_RETRY_DELAY_SECONDS


@dataclass(eq=False)
class _Batch:
    """Deliveries of one study that are sent over one connection. `rows` holds those without an outcome yet."""

    rows: list[DeliveryRow]
    first_row: DeliveryRow
    is_retry: bool
    progress_time: float = field(default_factory=time.monotonic)


class Outbox:
    """The sender for one destination. An artifact that hangs or aborts its connection delays no other."""

    def __init__(self, transport: Transport, store: Store) -> None:
        self._transport, self._store, self._name = transport, store, transport.destination.name
        self._lock = threading.Lock()
        self._active_batches: list[_Batch] = []
        self._stopped = False

    def dispatch_deliveries(self) -> None:
        """Start a sender thread if a batch can be sent now. It does not block."""
        if batch := self._claim_batch():
            threading.Thread(target=self._send_batches, args=(batch,), name=f"outbox-{self._name}", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True

    def _claim_batch(self) -> _Batch | None:
        if self._stopped or not self._transport.settings.deliver or self._store.files.pause_flag.exists():
            return None
        with self._lock:
            for batch in self._active_batches:
                if batch.progress_time < time.monotonic() - SPLIT_SECONDS:
                    batch.rows = batch.rows[:1]
            rows = [row for row in self._list_due_deliveries() if self._can_start(row)]
            if not rows:
                return None
            first = rows[0]
            is_retry = _is_unconfirmed(first)
            # A retry goes alone, since it may end its connection again.
            size = 1 if is_retry or self._transport.is_ordered else MAX_BATCH_SIZE
            study_rows = [row for row in rows if row.study_uid == first.study_uid and _is_unconfirmed(row) == is_retry]
            self._active_batches.append(_Batch(study_rows[:size], first, is_retry))
            return self._active_batches[-1]

    def _list_due_deliveries(self) -> Sequence[DeliveryRow]:
        return self._store.deliveries.list_due_deliveries(self._name, MAX_LISTED_DELIVERIES, self._transport.is_ordered)

    def _can_start(self, row: DeliveryRow) -> bool:
        is_retry, stall_time = _is_unconfirmed(row), time.monotonic() - STALL_SECONDS
        same_kind = [batch for batch in self._active_batches if batch.is_retry == is_retry]
        if len(same_kind) >= MAX_CONNECTIONS or any(batch.progress_time > stall_time for batch in same_kind):
            return False
        return self._is_idle(row)

    def _send_batches(self, first_batch: _Batch) -> None:
        batch: _Batch | None = first_batch
        try:
            while batch:
                try:
                    self._send_batch(batch)
                finally:
                    with self._lock:
                        self._active_batches.remove(batch)
                batch = self._claim_batch()
        except Exception as error:  # the store is unavailable; the rows stay pending, and the next tick retries them
            log.error("%s", format_redacted_traceback(error))

    def _send_batch(self, batch: _Batch) -> None:
        deliveries = self._store.deliveries
        claimed_rows = batch.rows
        if missing_rows := [row for row in claimed_rows if not self._get_path(row).exists()]:
            self._record_failure(missing_rows, "a result's file is missing from the store; restore it from a backup")
        started_rows = deliveries.begin_attempt([row for row in claimed_rows if row not in missing_rows])
        with self._lock:
            batch.rows = started_rows = [row for row in batch.rows if row in started_rows]
        if not started_rows:
            return
        try:
            for error in self._transport.send_artifacts([self._get_path(row) for row in started_rows]):
                self._record_outcome(batch, error)
                if not batch.rows:
                    break
        except PeerUnreachableError as error:
            deliveries.cancel_attempt(batch.rows)
            self._record_failure([*batch.rows, *filter(self._is_idle, self._list_due_deliveries())], str(error))
        except DeliveryError as error:
            self._record_outcome(batch, error)
        except Exception as error:  # a defect that one artifact triggers must not block the others
            log.error("%s", format_redacted_traceback(error))
            self._record_outcome(batch, DeliveryError(f"sending failed with {type(error).__name__}; see the log"))
        deliveries.cancel_attempt(batch.rows)

    def _is_idle(self, row: DeliveryRow) -> bool:
        """Return whether neither `row` nor a delivery that must precede it is being sent."""
        batches = [*self._active_batches]
        if self._transport.is_ordered:
            chains = {(batch.first_row.study_uid, batch.first_row.patient_id) for batch in batches}
            return (row.study_uid, row.patient_id) not in chains
        return not any(active_row.id == row.id for batch in batches for active_row in batch.rows)

    def _record_outcome(self, batch: _Batch, error: DeliveryError | None) -> None:
        """Record the outcome of the first row of `batch`, and remove that row."""
        for row in batch.rows[:1]:
            if isinstance(error, DeliveryRefusedError):
                self._store.deliveries.cancel_attempt([row])
            if error:
                self._record_failure([row], str(error))
            else:
                self._store.deliveries.mark_delivered(row)
        # Under the lock, so that a row that was listed as due before its outcome was stored is not claimed again.
        with self._lock:
            batch.rows, batch.progress_time = batch.rows[1:], time.monotonic()

    def _get_path(self, row: DeliveryRow) -> Path:
        return self._store.files.get_result_directory(row.study_uid) / str(row.file)

    def _record_failure(self, rows: Sequence[DeliveryRow], error: str) -> None:
        if any(row.error != error for row in rows):
            log.warning("Delivery failed, and will be tried again: %s", error)
        retry_at = time.time() + get_retry_delay_seconds(min(row.attempts for row in rows))
        self._store.deliveries.mark_failed(rows, error, retry_at)


def _is_unconfirmed(row: DeliveryRow) -> bool:
    """Return whether an earlier attempt of `row` failed without a response."""
    return bool(row.error and row.may_have_arrived)
