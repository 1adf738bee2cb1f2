"""APScheduler's interval jobs, made independent of steps of the system clock."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.job import Job
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from gbm_cds.domain.errors import format_redacted_traceback

log = logging.getLogger(__name__)
logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it warns whenever a run overlaps the previous one

MAX_THREADS = 64  # jobs that block on a peer must not exhaust the thread pool
CLOCK_CHECK_SECONDS = 0.5
ERROR_BACKOFF_SECONDS = 1


class PeriodicJobs:
    def __init__(self) -> None:
        self._stop_event = threading.Event()
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(MAX_THREADS)},
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )

    @property
    def is_stopped(self) -> bool:
        return self._stop_event.is_set()

    def add_job(self, interval_seconds: float, function: Callable[[], object]) -> Job:
        """Run `function` at the start, and then every `interval_seconds`. An error is logged without its message."""

        def run_guarded() -> None:
            try:
                function()
            except Exception as error:
                if not self._stop_event.is_set():
                    log.error("%s", format_redacted_traceback(error))
                self._stop_event.wait(ERROR_BACKOFF_SECONDS)

        trigger = _RelativeIntervalTrigger(seconds=interval_seconds, timezone=UTC)
        return self._scheduler.add_job(run_guarded, trigger, next_run_time=datetime.now(UTC))

    def start(self) -> None:
        self._scheduler.start()
        threading.Thread(target=self._watch_clock, name="clock-watch", daemon=True).start()

    def stop(self) -> None:
        self._stop_event.set()
        self._scheduler.shutdown(wait=False)

    def _watch_clock(self) -> None:
        """Run each job that is further away than its interval, as all are after the clock is stepped back."""
        while not self._stop_event.wait(CLOCK_CHECK_SECONDS):
            jobs = self._scheduler.get_jobs()
            run_jobs_now(*(job for job in jobs if job.next_run_time > datetime.now(UTC) + job.trigger.interval))


class _RelativeIntervalTrigger(IntervalTrigger):
    """Counts from the present. The base class would list every missed run after the clock is stepped forward."""

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        next_time: datetime = now + self.interval
        return next_time


def run_jobs_now(*jobs: Job) -> None:
    """Trigger `jobs` immediately instead of at their next interval."""
    for job in jobs:
        with suppress(JobLookupError):  # the scheduler has shut down
            job.modify(next_run_time=datetime.now(UTC))
