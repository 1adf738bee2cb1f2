"""What happens when a study changes after retention has removed its images."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from gbm_cds.domain.analysis import Analysis, Task
from gbm_cds.domain.identity import is_same_patient
from gbm_cds.domain.images import Instance
from gbm_cds.domain.mri import MriTask
from gbm_cds.domain.stack import Stack
from gbm_cds.pipeline.planning import plan_study
from gbm_cds.scheduler.job_runner import JobRunner, RetryLimitExceededError
from gbm_cds.scheduler.prior_studies import PriorStudyFetcher
from gbm_cds.store.studies import StudyRow

ANALYSIS_RETAINED_TEXT = (
    "The earlier analysis stands, since some of the images that it used were removed from here and could not be "
    "retrieved. For a change to take effect, send the whole study again."
)


@dataclass(frozen=True)
class RemovedImageResolver:
    runner: JobRunner
    fetcher: PriorStudyFetcher

    def find_retained_analysis(self, row: StudyRow, instances: Sequence[Instance]) -> Analysis | None:
        """Return the stored analysis if `instances` are only a part of the study; None if they are to be analysed.

        The removed images are first requested from the PACS, and `StudyDeferred` is raised meanwhile.
        """
        store, configuration = self.fetcher.store, self.fetcher.configuration
        if not (removed_at := store.images.get_removal_time(row.uid)):
            return None
        stored = row.parsed_analysis
        stored_tasks = [part.task for part in (stored.mri, stored.slides) if part] if stored else []
        source_uids = {uid for task in stored_tasks for uid in _list_source_uids(task)}
        has_all_sources = bool(source_uids) and source_uids <= {instance.uid for instance in instances}
        if stored and not has_all_sources and not self._is_reassigned(stored, instances):
            plan = plan_study(instances, configuration.rules)
            if stored_tasks or plan.tasks or plan.awaited or not instances:
                self._restore_images(row, removed_at)
            is_covered = all(any(_covers_task(task, old_task) for task in plan.tasks) for old_task in stored_tasks)
            if not (is_covered or _uses_relabelled_series(stored, row)):
                store.events.add_event(row.uid, ANALYSIS_RETAINED_TEXT)
                return stored
        store.images.clear_removal(row.uid)
        return None

    def _is_reassigned(self, stored: Analysis, instances: Sequence[Instance]) -> bool:
        patients = {instance.study.patient for instance in instances if instance.path}
        return not all(
            is_same_patient(patient, stored.study.patient, self.fetcher.configuration.hl7) for patient in patients
        )

    def _restore_images(self, row: StudyRow, removed_at: float) -> None:
        # Objects that arrive by C-MOVE look like a push, which would request a report on a prior study.
        if self.fetcher.is_enabled and (
            row.wanted or not self.fetcher.configuration.settings.earlier_studies.uses_move
        ):
            with suppress(RetryLimitExceededError):
                self.runner.get_result(row.uid, "fetch", f"restore-{removed_at}", self.fetcher.restore_images, row.uid)


def _uses_relabelled_series(stored: Analysis, row: StudyRow) -> bool:
    """Return whether a person has since said that a series of `stored` is another sequence, which voids it."""
    scans, labels = stored.mri.task.scans if stored.mri else {}, row.parsed_corrections.sequences
    return any(isinstance(scan, Stack) and labels.get(scan.series_uid, name) != name for name, scan in scans.items())


def _list_source_uids(task: Task) -> list[str]:
    if not isinstance(task, MriTask):
        return [uid for slide in task.slides for uid in slide.instance_uids]
    uids = [image.uid for scan in task.scans.values() if isinstance(scan, Stack) for image in scan.slices]
    return [*uids, *(correction.instance.uid for correction in task.corrections)]


def _covers_task(task: Task, stored_task: Task) -> bool:
    """Return whether `task` has as much input as `stored_task`, as when a PACS resends a study under new UIDs."""
    if isinstance(task, MriTask) and isinstance(stored_task, MriTask):
        return len(task.corrections) >= len(stored_task.corrections) and all(
            _count_slices(task.scans.get(name)) >= _count_slices(scan) for name, scan in stored_task.scans.items()
        )
    if isinstance(task, MriTask) or isinstance(stored_task, MriTask):
        return False
    return len(task.slides) >= len(stored_task.slides)


def _count_slices(scan: Stack | str | None) -> int:
    return len(scan.slices) if isinstance(scan, Stack) else 0
