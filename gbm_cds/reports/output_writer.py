"""The interface of an output. To add one, put a module with a subclass of `OutputWriter` in `reports/writers`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from PIL import Image

from gbm_cds.config.settings import Settings
from gbm_cds.domain.analysis import Case
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.findings import Report
from gbm_cds.domain.issued_report import IssuedReport, get_order_number, get_report_path
from gbm_cds.reports.dicom.follow_up_series import find_scan_pair
from gbm_cds.reports.dicom.series_writer import ResultSeriesWriter
from gbm_cds.reports.document.charts import draw_charts
from gbm_cds.reports.document.comparison_images import ScanPair


@dataclass
class OutputContext:
    """One report, and what its writers share."""

    report: Report
    chart: Chart
    summary: str
    settings: Settings
    page_template: str
    directory: Path  # the study's results
    previous: IssuedReport | None
    results: ResultSeriesWriter | None  # None for a case without DICOM images
    case: Case | None = None  # None for a withdrawal
    get_result_directory: Callable[[str], Path] = Path  # of another of the patient's studies, by UID
    withdrawn_files: Sequence[str] = ()  # the DICOM files that a withdrawal retracts
    pdf: bytes = field(default=b"", init=False)  # set by the page's writer, for those that follow it

    @cached_property
    def charts(self) -> list[Image.Image]:
        return draw_charts(self.report, self.chart)

    @cached_property
    def scan_pair(self) -> ScanPair | None:
        return find_scan_pair(self.case, self.report, self.get_result_directory) if self.case else None

    @property
    def order_number(self) -> str:
        return get_order_number(self.report, self.previous)

    def write_file(self, name: str, content: bytes) -> str:
        """Write `content` as this report's file `name`, and return its path relative to `directory`."""
        file = get_report_path(self.report.number, name)
        (self.directory / file).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / file).write_bytes(content)
        return file

    def read_earlier_files(self, name: str) -> list[bytes]:
        """Return the content of file `name` in each earlier report that has it, oldest first."""
        numbers = range(1, self.previous.report.number + 1 if self.previous else 1)
        paths = (self.directory / get_report_path(number, name) for number in numbers)
        return [path.read_bytes() for path in paths if path.exists()]


class OutputWriter(ABC):
    kind: ClassVar[str]  # the name by which settings select it
    related_kinds: ClassVar[tuple[str, ...]] = ()  # other series that it writes, because they refer to each other
    media_type: ClassVar[str]  # a destination gets it if its transport takes this type
    is_default: ClassVar[bool] = True  # else it is written only if `extra_results` or a destination's `results` name it
    order: ClassVar[int] = 100  # lowest first, which numbers the DICOM series

    @abstractmethod
    def write_artifacts(self, context: OutputContext) -> Sequence[str]:
        """Return the files written with `context.write_file`. DICOM series go through `context.results` instead."""
