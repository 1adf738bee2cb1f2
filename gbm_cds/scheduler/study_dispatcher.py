"""Runs the workflow of pending studies: in sequence for one patient, and concurrently for different patients."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from gbm_cds.domain.errors import format_redacted_traceback
from gbm_cds.scheduler.deferral import StudyDeferred
from gbm_cds.scheduler.job_runner import RetryLimitExceededError
from gbm_cds.scheduler.workflow import StudySettled
from gbm_cds.store.store import Store
from gbm_cds.store.studies import StudyRow

log = logging.getLogger(__name__)

MAX_CONCURRENT_PATIENTS = 8
ERROR_RETRY_SECONDS = 10
MAX_STALL_SECONDS = 120


class StudyDispatcher:
    """`advance_study` is the workflow. `notify` is called when a study settles or a job that it awaits completes."""

    def __init__(self, store: Store, advance_study: Callable[[StudyRow], None], notify: Callable[[], None]) -> None:
        self._store, self._advance_study, self._notify = store, advance_study, notify
        self._executor = ThreadPoolExecutor(MAX_CONCURRENT_PATIENTS, "workflow")
        self._lock = threading.Lock()
        self._active_uids: dict[str, Sequence[str]] = {}  # by patient ID
        self._deferrals: dict[str, tuple[int, StudyDeferred]] = {}  # with the revision that was deferred, by UID
        self._last_progress_time = time.monotonic()
        self._stopping = False

    def dispatch_studies(self) -> None:
        """Submit the due studies of each patient who has none in progress. It does not block."""
        with self._lock:
            # A study may have moved to another patient since it was submitted.
            busy_uids = {uid for uids in self._active_uids.values() for uid in uids}
            due_uids = defaultdict(list)
            for uid, patient_id, revision in self._store.studies.list_pending_studies():
                if patient_id not in self._active_uids and uid not in busy_uids and self._is_due(uid, revision):
                    due_uids[patient_id].append(uid)
            if len(self._active_uids) < MAX_CONCURRENT_PATIENTS:
                self._last_progress_time = time.monotonic()
            for patient_id, uids in due_uids.items():
                self._active_uids[patient_id] = uids
                self._executor.submit(self._process_patient, patient_id, uids)

    def is_healthy(self) -> bool:
        """Return False if studies are no longer dispatched, or if every thread is stuck."""
        return time.monotonic() - self._last_progress_time < MAX_STALL_SECONDS

    def stop(self) -> None:
        self._stopping = True
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _is_due(self, uid: str, revision: int) -> bool:
        deferred_revision, deferral = self._deferrals.get(uid, (None, None))
        return not deferral or deferred_revision != revision or deferral.is_due

    def _process_patient(self, patient_id: str, uids: Sequence[str]) -> None:
        try:
            for uid in uids:
                self._deferrals.pop(uid, None)
                if not self._stopping and (row := self._store.studies.get_study(uid)) and not row.fetching_until:
                    self._process_study(row)
                self._last_progress_time = time.monotonic()
        except Exception as error:  # the store is unavailable; the studies stay pending
            self._log_error(error)
            time.sleep(0 if self._stopping else 1)
        finally:
            with self._lock:
                del self._active_uids[patient_id]

    def _process_study(self, row: StudyRow) -> None:
        studies = self._store.studies
        try:
            self._advance_study(row)
        except StudySettled as settled:
            studies.set_state(row, settled.state, settled.detail, settled=True, **settled.values)
            self._store.jobs.delete_jobs(row.uid, "report")
            self._notify()
        except RetryLimitExceededError as limit_error:
            detail = f"{limit_error} It is set aside; `gbm-cds rerun` tries again."
            studies.set_state(row, "failed", detail, settled=True)
        except StudyDeferred as deferral:
            self._deferrals[row.uid] = row.revision, deferral.with_traceback(None)
            if deferral.future:
                deferral.future.add_done_callback(lambda _: self._notify())
            if (deferral.state, deferral.detail) != (row.state, row.detail) and not self._stopping:
                studies.set_state(row, deferral.state, deferral.detail)
        except Exception as error:  # an error in one study must not block the others
            self._deferrals[row.uid] = row.revision, StudyDeferred("failed", "", ERROR_RETRY_SECONDS)
            self._log_error(error)
            if not self._stopping:
                studies.set_state(row, "failed", f"{type(error).__name__}: {error}. It will be tried again.")

    def _log_error(self, error: Exception) -> None:
        if not self._stopping:
            log.error("%s", format_redacted_traceback(error))
