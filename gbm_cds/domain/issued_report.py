"""A report as it was sent: its objects, its message, and the chart behind it."""

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.codes import derive_chain_id
from gbm_cds.domain.findings import Finding, Report
from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE, HL7_MEDIA_TYPE
from gbm_cds.domain.record import Record
from gbm_cds.domain.sources import SourceStudy

ORU_KIND = "oru"


class ResultSeries(Record):
    kind: str  # declared by an `OutputWriter`; the `results` of a destination name it
    basis: str  # what it was made from; while that stays the same, later reports share the series
    uid: str
    files: tuple[str, ...]  # relative to the study's results directory


class Artifact(Record):
    """The files of one output of a report. Destinations select them by `media_type` and `kind`."""

    kind: str
    media_type: str
    files: tuple[str, ...]  # relative to the study's results directory


class IssuedReport(Record):
    report: Report
    summary: str
    chart: Chart
    series: tuple[ResultSeries, ...] = ()
    message_file: str | None = None
    other_artifacts: tuple[Artifact, ...] = ()  # beside the DICOM series and the ORU
    optional_kinds: tuple[str, ...] = ()  # sent only to the destinations that ask for them
    order_number: str = ""  # see `get_order_number`; empty in a report of release 0.1.0
    shadow: tuple[Finding, ...] = ()  # kept to be scored, whether or not the report shows them
    sources: tuple[SourceStudy, ...] = ()  # the patient's other studies that the report draws on

    @property
    def artifacts(self) -> list[Artifact]:
        artifacts = [Artifact(kind=item.kind, media_type=DICOM_MEDIA_TYPE, files=item.files) for item in self.series]
        if self.message_file:
            artifacts.append(Artifact(kind=ORU_KIND, media_type=HL7_MEDIA_TYPE, files=(self.message_file,)))
        return [*artifacts, *self.other_artifacts]

    @property
    def files(self) -> list[str]:
        return [file for artifact in self.artifacts for file in artifact.files]

    def list_files(self, *kinds: str) -> list[str]:
        return [file for series in self.series if series.kind in kinds for file in series.files]

    def find_series(self, kind: str) -> ResultSeries | None:
        return next((series for series in self.series if series.kind == kind), None)


def get_order_number(report: Report, previous: IssuedReport | None) -> str:
    """Return the number under which an EHR files `report`, so that it replaces the earlier reports of the chain.

    A study that was moved to another patient gets a new one, so that neither patient's messages affect the other's.
    """
    if previous and previous.report.withdrawn and previous.report.patient_id != report.patient_id:
        return derive_chain_id(f"{report.study_uid}|{report.number}")
    return (previous and previous.order_number) or derive_chain_id(report.study_uid)


def get_report_path(number: int, name: str) -> str:
    """Return the path of file name in report number, relative to the study's results directory."""
    return f"report-{number}/{name}"
