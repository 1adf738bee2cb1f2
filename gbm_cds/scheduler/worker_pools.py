"""One worker pool per job kind, so that a long slide job never blocks an MRI job or a report."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal, get_args

from pebble import ThreadPool

from gbm_cds.config.loader import Configuration
from gbm_cds.scheduler import job_functions
from gbm_cds.scheduler.cluster import DaskCluster
from gbm_cds.scheduler.fair_queue import FairQueue
from gbm_cds.scheduler.worker_process import WorkerProcess

JobKind = Literal["mri", "slide", "report", "fetch"]
REPORT_TIMEOUT_SECONDS = 300
MAX_FETCH_JOBS = 4
MAX_CLUSTER_JOBS = 16  # of each kind, on a cluster


class WorkerPools:
    def __init__(self, configuration: Configuration) -> None:
        wait, address = configuration.settings.wait, configuration.settings.cluster
        self._timeouts = {"mri": wait.mri_seconds, "slide": wait.slide_seconds, "report": REPORT_TIMEOUT_SECONDS}
        self._fair_queues = {job_kind: FairQueue() for job_kind in get_args(JobKind)}
        self._cluster = DaskCluster(address) if address else None
        self._thread_pools = {"fetch": ThreadPool(MAX_FETCH_JOBS)} | {
            job_kind: ThreadPool(MAX_CLUSTER_JOBS) for job_kind in ("mri", "slide") if address
        }
        self._workers = {
            job_kind: WorkerProcess(timeout_seconds)
            for job_kind, timeout_seconds in self._timeouts.items()
            if job_kind not in self._thread_pools
        }
        self.submit_job("report", job_functions.preload_report_worker)
        if not address:
            self.submit_job("mri", job_functions.preload_mri_worker, configuration.rules.models)

    def submit_patient_job(
        self, patient_id: str, job_kind: JobKind, function: Callable[..., Any], *arguments: Any
    ) -> Future[Any]:
        """Submit a job, in turn with other patients' jobs. A cluster runs one patient's measurements in parallel."""
        start_job = partial(self.submit_job, job_kind, function, *arguments)
        if self._cluster and job_kind in ("mri", "slide"):
            return start_job()
        return self._fair_queues[job_kind].submit_job(patient_id, start_job)

    def submit_job(self, job_kind: JobKind, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if job_kind in self._workers:
            return self._workers[job_kind].submit_job(function, *arguments)
        if self._cluster and job_kind != "fetch":
            return self._thread_pools[job_kind].schedule(
                self._cluster.run_function, [function, *arguments], {"timeout": self._timeouts[job_kind]}
            )
        return self._thread_pools[job_kind].schedule(function, list(arguments))

    def check_workers(self) -> None:
        for worker in self._workers.values():
            worker.restart_if_stalled()

    def stop(self) -> None:
        """Stop all pools. Running jobs are abandoned and remain pending in the store."""
        for thread_pool in self._thread_pools.values():
            thread_pool.stop()
        for worker in self._workers.values():
            worker.stop()
        if self._cluster:
            self._cluster.close()
