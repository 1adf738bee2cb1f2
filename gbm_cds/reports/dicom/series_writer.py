"""Writes a report's series into the study's results directory, unless the previous report has the same."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset, dcmread

from gbm_cds.domain.findings import Report
from gbm_cds.domain.issued_report import IssuedReport, ResultSeries, get_report_path
from gbm_cds.domain.review import Review
from gbm_cds.domain.series_numbers import FIRST_SERIES_NUMBER, SERIES_PER_REPORT, format_series_prefix
from gbm_cds.reports.dicom.series import OutputSeries, create_reference_dataset


@dataclass
class ResultSeriesWriter:
    directory: Path
    header: Dataset
    report: Report
    previous: IssuedReport | None
    series: list[ResultSeries] = field(default_factory=list)

    def add_series(
        self, kind: str, title: str, build: Callable[[OutputSeries], Iterable[Dataset]], basis: str = ""
    ) -> ResultSeries:
        """A series with a `basis` is shared between reports for as long as that stays the same."""
        earlier = self.previous.series if self.previous and basis else ()
        shared = next((series for series in earlier if (series.kind, series.basis) == (kind, basis)), None)
        self.series.append(shared or self._write_series(kind, title, build, basis))
        return self.series[-1]

    def read_reference(self, file: str) -> Dataset:
        """What another object needs in order to refer to one of ours."""
        dataset_header = dcmread(
            self.directory / file, specific_tags=["SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID"]
        )
        return self.create_reference(
            dataset_header.SeriesInstanceUID, dataset_header.SOPClassUID, dataset_header.SOPInstanceUID
        )

    def create_reference(self, series_uid: str, sop_class: str, sop_instance: str) -> Dataset:
        return create_reference_dataset(self.header.StudyInstanceUID, series_uid, sop_class, sop_instance)

    def get_predecessors(self, kind: str) -> list[Dataset] | None:
        earlier = self.previous.find_series(kind) if self.previous else None
        return [self.read_reference(earlier.files[0])] if earlier else None

    def _create_series(self, title: str) -> OutputSeries:
        report = self.report
        return OutputSeries(
            self.header,
            FIRST_SERIES_NUMBER + SERIES_PER_REPORT * report.number + len(self.series) + 1,
            f"{format_series_prefix(report.number)}{title} (research use)",
            report.issued_at,
            tuple(dict.fromkeys(finding.model for finding in report.findings if finding.model)),
        )

    def _write_series(
        self, kind: str, title: str, build: Callable[[OutputSeries], Iterable[Dataset]], basis: str
    ) -> ResultSeries:
        series, files = self._create_series(title), []
        for instance_number, dataset in enumerate(build(series), 1):
            if self.report.review and dataset.Modality == "SR" and not basis:  # a shared series outlives the review
                _mark_verified(dataset, self.report.review)
            files.append(get_report_path(self.report.number, f"{series.number}-{kind}-{instance_number:03}.dcm"))
            (self.directory / files[-1]).parent.mkdir(parents=True, exist_ok=True)
            dataset.save_as(self.directory / files[-1], enforce_file_format=True)
        return ResultSeries(kind=kind, basis=basis, uid=series.uid, files=tuple(files))


def _mark_verified(document: Dataset, review: Review) -> None:
    """Set the verification attributes of the SR Document General module (PS3.3 C.17.2)."""
    observer = Dataset()
    observer.VerifyingObserverName = review.reviewer_name
    observer.VerifyingObserverIdentificationCodeSequence = []
    observer.VerifyingOrganization = review.organization
    observer.VerificationDateTime = f"{review.reviewed_at:%Y%m%d%H%M%S%z}"
    document.VerifyingObserverSequence = [observer]
    document.VerificationFlag, document.PreliminaryFlag = "VERIFIED", "FINAL"
