"""Runs each job once, caches its result in the store, and retries failures up to `MAX_ATTEMPTS` times."""

import errno
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from pebble import ProcessExpired

from gbm_cds.domain.errors import DeliveryError, InvalidInputError
from gbm_cds.scheduler.deferral import StudyDeferred
from gbm_cds.scheduler.worker_pools import JobKind, WorkerPools
from gbm_cds.store.store import Store

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
OUTAGE_RETRY_SECONDS = 15  # a full disk or a cluster that is down does not count as a failed attempt
FULL_DISK_GB = 0.05
DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
STATUS_BY_JOB_KIND = {
    "mri": "Outlining the MRI.",
    "slide": "Analysing the slides.",
    "report": "Writing the report.",
    "fetch": "Looking for earlier studies.",
}


class RetryLimitExceededError(Exception):
    """A job failed `MAX_ATTEMPTS` times and is retried only on request. The message is the last error."""


@dataclass(frozen=True)
class RunningJob:
    key: str
    future: Future[str]


class JobRunner:
    def __init__(self, store: Store, worker_pools: WorkerPools) -> None:
        self._store, self._jobs, self._worker_pools = store, store.jobs, worker_pools
        self._running_jobs: dict[tuple[str, JobKind], RunningJob] = {}

    def get_result(
        self,
        study_uid: str,
        job_kind: JobKind,
        key: str,
        function: Callable[..., str],
        *arguments: Any,
        status: str = "",
    ) -> str:
        """Return the stored result for `key`, or submit `function` and raise `StudyDeferred`.

        A study runs one job of each `job_kind` at a time, since a stale job and its successor may write the same
        files. `status` replaces the description of `job_kind` in the study's state.
        """
        status = status or STATUS_BY_JOB_KIND[job_kind]
        if running_job := self._running_jobs.get((study_uid, job_kind)):
            if not running_job.future.done():
                raise StudyDeferred("analysing", status, future=running_job.future)
            self._record_outcome(study_uid, job_kind, running_job)
            del self._running_jobs[study_uid, job_kind]
        if job := self._jobs.get_job(study_uid, key):
            if job.result is not None:
                return str(job.result)
            if job.failures >= MAX_ATTEMPTS:
                raise RetryLimitExceededError(job.error)
            # A longer delay was set before the system clock was stepped back.
            if 0 < job.retry_at - time.time() <= OUTAGE_RETRY_SECONDS:
                raise StudyDeferred("analysing", f"{job.error} It will be tried again.", job.retry_at - time.time())
        row = self._store.studies.get_study(study_uid)
        future = self._worker_pools.submit_patient_job(row.patient_id if row else "", job_kind, function, *arguments)
        self._running_jobs[study_uid, job_kind] = RunningJob(key, future)
        raise StudyDeferred("analysing", status, future=future)

    def _record_outcome(self, study_uid: str, job_kind: JobKind, running_job: RunningJob) -> None:
        error = running_job.future.exception()
        if not error:
            self._jobs.save_job(study_uid, running_job.key, job_kind, result=running_job.future.result(), error=None)
            return
        log.warning("A %s job failed: %s", job_kind, type(error).__name__)
        job = self._jobs.get_job(study_uid, running_job.key)
        is_outage = isinstance(error, ConnectionError) or self._is_disk_full(error)
        failures = (
            MAX_ATTEMPTS if isinstance(error, InvalidInputError) else (job.failures if job else 0) + (not is_outage)
        )
        retry_at = time.time() + (OUTAGE_RETRY_SECONDS if is_outage else failures / 2)
        self._jobs.save_job(
            study_uid, running_job.key, job_kind, failures=failures, retry_at=retry_at, error=_describe_error(error)
        )

    def _is_disk_full(self, error: BaseException) -> bool:
        """The free space is checked too, since imaging libraries report a failed write without its errno."""
        is_reported = isinstance(error, OSError) and error.errno in DISK_FULL_ERRORS
        return is_reported or self._store.files.get_free_gb() < FULL_DISK_GB


def _describe_error(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "The work took longer than the settings allow, and was stopped."
    if isinstance(error, ProcessExpired):
        return f"The worker died with status {error.exitcode}, perhaps for lack of memory."
    text = str(error).rstrip(".") + "."
    return (
        text
        if isinstance(error, InvalidInputError | DeliveryError | ConnectionError)
        else f"The work failed with {type(error).__name__}: {text}"
    )
