"""The exception by which a workflow step defers its study."""

import math
import time
from concurrent.futures import Future
from typing import Any

from gbm_cds.store.studies import StudyState


class StudyDeferred(Exception):
    """The study is processed again when `future` completes, after `delay_seconds`, or when its revision changes."""

    def __init__(
        self, state: StudyState, detail: str, delay_seconds: float = math.inf, future: Future[Any] | None = None
    ) -> None:
        self.state, self.detail = state, detail
        self._deadline, self.future = time.monotonic() + delay_seconds, future

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._deadline or bool(self.future and self.future.done())
