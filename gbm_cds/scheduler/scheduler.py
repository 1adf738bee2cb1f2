"""Wires the daemon's periodic jobs. APScheduler supplies the timer; all state is in the store."""

from gbm_cds.config.loader import Configuration
from gbm_cds.delivery.outbox import Outbox
from gbm_cds.delivery.transports import create_transports
from gbm_cds.dicom.receiver import InstanceReceiver
from gbm_cds.patients.chart_updates import apply_new_messages
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.scheduler.catch_up import CatchUpQuery
from gbm_cds.scheduler.commitment import request_due_commitments
from gbm_cds.scheduler.job_runner import JobRunner
from gbm_cds.scheduler.periodic_jobs import PeriodicJobs, run_jobs_now
from gbm_cds.scheduler.prior_studies import PriorStudyFetcher
from gbm_cds.scheduler.readiness import ReadinessChecker
from gbm_cds.scheduler.retention import apply_retention_policy, delete_expired_messages
from gbm_cds.scheduler.study_dispatcher import StudyDispatcher
from gbm_cds.scheduler.worker_pools import WorkerPools
from gbm_cds.scheduler.workflow import StudyWorkflow
from gbm_cds.store.store import Store

TICK_SECONDS = 0.1


class Scheduler:
    def __init__(self, configuration: Configuration, store: Store, receiver: InstanceReceiver) -> None:
        settings = configuration.settings
        self._outboxes = [Outbox(transport, store) for transport in create_transports(settings).values()]
        store.restore.mark_restored_studies()
        self._worker_pools = WorkerPools(configuration)
        runner = JobRunner(store, self._worker_pools)
        readiness = ReadinessChecker(settings.wait, receiver.is_receiving)
        fetcher = PriorStudyFetcher(configuration, store, receiver)
        workflow = StudyWorkflow(configuration, store, runner, readiness, fetcher)
        self._dispatcher = StudyDispatcher(store, workflow.advance_study, lambda: run_jobs_now(self._dispatch_job))
        self._jobs = PeriodicJobs()
        self._dispatch_job = self._jobs.add_job(TICK_SECONDS, self._dispatch_work)
        self._jobs.add_job(TICK_SECONDS, lambda: self._apply_messages(store, configuration.hl7))
        self._jobs.add_job(1, self._worker_pools.check_workers)
        self._jobs.add_job(60, lambda: apply_retention_policy(store, settings.storage, settings.committing_archives))
        self._jobs.add_job(5, lambda: request_due_commitments(settings, store))
        self._jobs.add_job(1, CatchUpQuery(fetcher).run_when_due)
        self._jobs.add_job(6 * 3600, lambda: delete_expired_messages(store, settings.storage, configuration.hl7))
        self._jobs.start()

    def is_healthy(self) -> bool:
        return self._dispatcher.is_healthy()

    def stop(self) -> None:
        self._jobs.stop()
        self._dispatcher.stop()
        for outbox in self._outboxes:
            outbox.stop()
        self._worker_pools.stop()

    def _apply_messages(self, store: Store, rules: Hl7Rules) -> None:
        while apply_new_messages(store, rules) and not self._jobs.is_stopped:
            pass

    def _dispatch_work(self) -> None:
        self._dispatcher.dispatch_studies()
        for outbox in self._outboxes:
            outbox.dispatch_deliveries()
