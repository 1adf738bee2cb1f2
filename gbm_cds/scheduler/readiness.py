"""Conditions for starting a study's analysis and for releasing its report."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gbm_cds.config.settings import WaitSettings
from gbm_cds.pipeline.planning import StudyPlan
from gbm_cds.scheduler.deferral import StudyDeferred
from gbm_cds.store.studies import StudyRow, StudyState

# Longer than the gap between two images of a series. Starting too soon only wastes an analysis.
PAUSE_SECONDS = 0.5
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class ReadinessChecker:
    """Each method raises `StudyDeferred` until its condition holds."""

    wait: WaitSettings
    is_receiving: Callable[[str], bool]

    def require_transfer_pause(self, row: StudyRow) -> None:
        _require_elapsed(row.images_changed_at, PAUSE_SECONDS, "received", row.detail)

    def require_complete_study(self, row: StudyRow, plan: StudyPlan) -> None:
        if plan.awaited and row.wanted:
            detail = f"Waiting up to {self.wait.incomplete_seconds:g} s for more images. {' '.join(plan.awaited)}"
            _require_elapsed(row.images_changed_at, self.wait.incomplete_seconds, "waiting", detail)

    def require_quiet_period(self, row: StudyRow) -> None:
        detail = "Waiting for the study to be quiet."
        _require_elapsed(row.images_changed_at, self.wait.quiet_seconds, "waiting", detail)
        _require_elapsed(row.chart_changed_at, self.wait.chart_quiet_seconds, "waiting", detail)
        if self.is_receiving(row.uid) and 0 <= time.time() - row.images_changed_at < self.wait.open_association_seconds:
            raise StudyDeferred("waiting", detail, POLL_SECONDS)

    def require_quiet_sources(self, source_rows: Iterable[StudyRow]) -> None:
        """Defer while a pushed study in `source_rows` may still get images, which would reissue the report again."""
        for row in source_rows:
            if row.wanted:
                detail = "Waiting for another study of the patient to be quiet."
                _require_elapsed(row.images_changed_at, self.wait.quiet_seconds, "waiting", detail)


def _require_elapsed(start_time: float, duration_seconds: float, state: StudyState, detail: str) -> None:
    """A `start_time` in the future counts as elapsed: the system clock was stepped back after it was recorded."""
    if 0 <= (elapsed_seconds := time.time() - start_time) < duration_seconds:
        raise StudyDeferred(state, detail, duration_seconds - elapsed_seconds)
