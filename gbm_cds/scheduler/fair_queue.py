"""Shares a worker between patients in turn."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any

type JobStarter = Callable[[], Future[Any]]


class FairQueue:
    """Starts one job per patient at a time, so that another patient's job waits for at most one of them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: dict[str, deque[tuple[JobStarter, Future[Any]]]] = {}  # by patient ID; the first is running

    def submit_job(self, patient_id: str, start_job: JobStarter) -> Future[Any]:
        """Call `start_job` after the earlier jobs of `patient_id`, and return a future of its outcome."""
        future: Future[Any] = Future()
        with self._lock:
            jobs = self._jobs.setdefault(patient_id, deque())
            jobs.append((start_job, future))
            is_first = len(jobs) == 1
        if is_first:
            self._start_job(patient_id, start_job)
        return future

    def _start_job(self, patient_id: str, start_job: JobStarter) -> None:
        try:
            started = start_job()
        except RuntimeError as error:  # the pool has stopped or is being restarted
            started = Future()
            started.set_exception(error)
        started.add_done_callback(partial(self._finish_job, patient_id))

    def _finish_job(self, patient_id: str, finished: Future[Any]) -> None:
        with self._lock:
            jobs = self._jobs[patient_id]
            _, future = jobs.popleft()
            next_job = jobs[0][0] if jobs else None
            if not jobs:
                del self._jobs[patient_id]
        if error := CancelledError() if finished.cancelled() else finished.exception():
            future.set_exception(error)
        else:
            future.set_result(finished.result())
        if next_job:
            self._start_job(patient_id, next_job)
