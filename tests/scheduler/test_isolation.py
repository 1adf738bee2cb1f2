"""One patient's work, and the system clock, never stop another's."""

import threading
import time
from concurrent.futures import Future
from datetime import timedelta
from functools import partial

import pytest
import time_machine

from gbm_cds.config.settings import WaitSettings
from gbm_cds.domain.images import Study
from gbm_cds.domain.patient import Patient
from gbm_cds.scheduler.deferral import StudyDeferred
from gbm_cds.scheduler.fair_queue import FairQueue
from gbm_cds.scheduler.periodic_jobs import PeriodicJobs
from gbm_cds.scheduler.readiness import ReadinessChecker
from gbm_cds.scheduler.study_dispatcher import StudyDispatcher
from gbm_cds.scheduler.workflow import StudySettled
from gbm_cds.store.store import Store
from tests.support.service import wait_until


def add_study(store, uid, patient_id):
    store.studies.begin_fetch(Study(uid=uid, patient=Patient(id=patient_id)))
    store.studies.end_fetch(uid)


def test_a_patient_whose_workflow_is_slow_delays_only_their_own_studies(tmp_path):
    store, release, started_uids = Store(tmp_path), threading.Event(), []

    def advance_study(row):
        started_uids.append(row.uid)
        if row.patient_id == "SLOW":
            release.wait()
        raise StudySettled("measured", "")

    dispatcher = StudyDispatcher(store, advance_study, lambda: None)

    def list_pending_uids():
        dispatcher.dispatch_studies()
        return sorted(store.studies.get_pending_revisions())

    for uid, patient_id in (("1", "SLOW"), ("2", "SLOW"), ("3", "SIM2")):
        add_study(store, uid, patient_id)
    try:
        wait_until(lambda: list_pending_uids() == ["1", "2"] and len(started_uids) == 2, 60)
        assert dispatcher.is_healthy()
    finally:
        release.set()
    wait_until(lambda: not list_pending_uids(), 60)
    dispatcher.stop()
    assert sorted(started_uids) == ["1", "2", "3"]


def test_patients_take_turns_at_a_worker_and_a_failure_does_not_block_the_next_job():
    queue, started_jobs = FairQueue(), {}
    futures = {
        name: queue.submit_job(name[0], partial(started_jobs.setdefault, name, Future()))
        for name in ("A1", "A2", "A3", "B1")
    }
    started_jobs["A1"].set_exception(TimeoutError())
    started_jobs["A2"].set_result("report")
    assert [*started_jobs] == ["A1", "B1", "A2", "A3"]
    assert (type(futures["A1"].exception()), futures["A2"].result()) == (TimeoutError, "report")


@pytest.mark.parametrize("step", [timedelta(hours=-1), timedelta(days=365)])
def test_periodic_jobs_continue_after_a_clock_step(step):
    jobs, run_times = PeriodicJobs(), []
    jobs.add_job(0.05, lambda: run_times.append(time.monotonic()))
    jobs.start()
    try:
        wait_until(lambda: run_times, 30)
        with time_machine.travel(time.time() + step.total_seconds()):
            run_count = len(run_times)
            wait_until(lambda: len(run_times) > run_count + 3, 30)
    finally:
        jobs.stop()


def test_a_quiet_period_does_not_grow_by_a_backward_clock_step(tmp_path):
    store, readiness = Store(tmp_path), ReadinessChecker(WaitSettings(quiet_seconds=600), lambda _: True)
    add_study(store, "1", "SIM1")
    store.studies.set_state(store.studies.get_study("1"), "received", "", images_changed_at=time.time())
    with pytest.raises(StudyDeferred):
        readiness.require_quiet_period(store.studies.get_study("1"))
    with time_machine.travel(time.time() - 3600):
        readiness.require_quiet_period(store.studies.get_study("1"))
