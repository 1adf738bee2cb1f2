"""The JSON API's response models. The templates render the same models."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field, PlainSerializer

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.findings import Finding, ModelIdentity, Report
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.record import Record
from gbm_cds.domain.review import Review
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.models.card import Metric, ModelCard
from gbm_cds.store.reviews import ReviewReason
from gbm_cds.store.studies import StudyState
from gbm_cds.web.health import HealthCheck

WorklistView = Literal["all", "review", "attention", "working", "reported", "unreported"]
AuditKind = Literal["actions", "reads"]
LocalTime = Annotated[str, Field(description="ISO 8601, in the daemon's time zone")]


class ApiModel(Record, defer_build=False):
    """Base class of request and response bodies. FastAPI warns about a model with defer_build."""


class ActionResponse(ApiModel):
    done: str


class ErrorResponse(ApiModel):
    error: str


class WorklistRow(ApiModel):
    study_uid: str
    patient: Patient
    study_date: date | None
    accession: str
    description: str
    received_at: LocalTime | None
    state: StudyState
    reason: str
    review_reasons: tuple[ReviewReason, ...]
    undelivered: str | None


class WorklistResponse(ApiModel):
    view: WorklistView
    search: str
    studies: list[WorklistRow]
    older: str | None = Field(description="The `after` of the next page")
    cut_short: bool
    needing_attention: int
    needing_review: int
    faults: list[HealthCheck]


class ProgressResponse(ApiModel):
    state: StudyState
    reason: str
    settled: bool
    version: str = Field(description="Send it as If-Match, and an action is refused if the study has changed")


class StudySummary(ApiModel):
    study_uid: str
    patient_id: str
    study_date: date | None
    accession: str
    state: StudyState
    reason: str


class TimelineEvent(ApiModel):
    at: LocalTime
    text: str
    actor: str


class ReportEntry(ApiModel):
    number: int
    patient_id: str
    issued_at: LocalTime
    withdrawn: str | None
    changes: tuple[str, ...]
    review: Review | None
    pdf: str
    png: str


class DeliveryStatus(ApiModel):
    destination: str
    delivered: int
    waiting: int
    error: str | None


class SeriesEntry(ApiModel):
    series_uid: str
    number: int
    description: str
    images: int
    sequence: SequenceName | None
    assigned: SequenceName | Literal["other"] | None
    guessed: bool
    chosen: bool
    problem: str | None


class PatientImageCount(ApiModel):
    patient: Patient
    images: int


class IdentityStatus(ApiModel):
    in_images: list[PatientImageCount]
    needs_choice: bool
    chosen: Patient | None
    disagrees_with_feed: bool
    in_feed: list[Patient]
    obstacle_to_confirming: str | None
    confirmed: Patient | None
    other_names: list[str] = Field(description="Different names that images or the feed give under this patient ID")


class ReviewStatus(ApiModel):
    reasons: tuple[ReviewReason, ...]
    is_rejected: bool
    is_chosen_baseline: bool
    obstacle_to_deciding: str | None
    obstacle_to_correcting: str | None


class StudyResponse(StudySummary):
    patient: Patient
    description: str
    progress: ProgressResponse
    withdrawn: str | None
    timeline: list[TimelineEvent]
    report: Annotated[Report, PlainSerializer(lambda report: report.model_dump(mode="json", exclude_none=True))] | None
    summary: str
    conclusion: list[str]
    report_is_about_patient: bool
    reports: list[ReportEntry]
    review: ReviewStatus
    shadow: tuple[Finding, ...]
    pictures: dict[str, list[str]]
    deliveries: list[DeliveryStatus]
    why_nothing_is_sent: str | None
    chart: Chart | None
    entered: list[Fact]
    obstacle_to_entering: str | None
    identity: IdentityStatus
    images: int
    series: list[SeriesEntry]
    other_studies: list[StudySummary]


class HealthResponse(ApiModel):
    checks: list[HealthCheck]
    studies: dict[StudyState, int]


class ModelEntry(ModelIdentity, ApiModel):
    card: Annotated[ModelCard, PlainSerializer(lambda card: card.model_dump(mode="json", exclude={"settings"}))]


class ModelListResponse(ApiModel):
    models: list[ModelEntry]


class ModelResponse(ModelEntry):
    local_figures: list[Metric] | None = None
    local_note: str | None = None


class AuditEvent(TimelineEvent):
    study_uid: str | None
    accession: str | None


class AuditResponse(ApiModel):
    kind: AuditKind
    events: list[AuditEvent]
    older: int | None = Field(description="The `before` of the next page")
