"""The one record from which every output is written."""

from datetime import date, datetime
from operator import not_
from typing import Literal, Self

from pydantic import Field, model_validator

from gbm_cds.domain.chart import MarkerResult
from gbm_cds.domain.codes import DISCLAIMER
from gbm_cds.domain.comparison import FollowUp
from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.domain.facts import FactOrigin, FactValue
from gbm_cds.domain.growth import ChartedScan, Treatment
from gbm_cds.domain.lesion import Lesion
from gbm_cds.domain.record import Record
from gbm_cds.domain.review import VERIFIED_DISCLAIMER, Review
from gbm_cds.domain.treatment_timeline import TreatmentTimeline

Unit = Literal["mL", "mm", "mm²", "mm/year", "%", "%/day", "months", "years", "count", "probability", "category"]
# In the order of a report. `measurement` is of one scan, `change` is between scans, and `marker` is from a slide.
ReportSection = Literal["response", "change", "measurement", "prognosis", "marker"]


class ModelIdentity(Record):
    name: str
    version: str
    checksum: str
    in_service: bool
    performance: str  # one sentence, with its interval


class CurvePoint(Record):
    years: float
    value: float
    low: float
    high: float


class FindingCode(Record):
    value: str
    scheme: str
    meaning: str


class Caveat(Record):
    """A limit on a finding. Code reads `kind`; `text` is for the reader."""

    kind: str
    text: str
    is_essential: bool = False  # repeated wherever the conclusion states the finding


class Finding(Record):
    """A value with its uncertainty, model and inputs, or an abstention with its reason."""

    name: str
    title: str
    unit: Unit
    section: ReportSection = "prognosis"
    code: FindingCode | None = None
    is_signed: bool = False
    value: float | str | None = None  # a string is a category
    label: str | None = None  # a category's wording
    interval: tuple[float, float] | None = None  # 95%
    abstained: str | None = None
    model: ModelIdentity | None = None
    inputs: dict[str, FactValue] = {}
    missing: tuple[str, ...] = ()
    contributions: dict[str, float] = {}  # by input; a positive one raises the value
    contribution_scale: Literal["log odds", "minus log hazard"] = "log odds"
    hazard_ratios: dict[str, tuple[float, float, float]] = {}  # estimate and 95% bounds, by term
    curve: tuple[CurvePoint, ...] = ()
    caveats: tuple[Caveat, ...] = ()
    notes: tuple[str, ...] = ()  # in a report, these include the text of the caveats

    @model_validator(mode="after")
    def _require_value_or_reason(self) -> Self:
        if (self.value is None) == (self.abstained is None):
            raise ValueError(f"{self.name} needs a value or a reason for abstaining, and not both")
        if self.value is not None and isinstance(self.value, str) != (self.unit == "category"):
            raise ValueError(f"{self.name} has unit {self.unit!r}, which doesn't suit the value {self.value!r}")
        return self

    @property
    def number(self) -> float | None:
        """`value`, unless that is a category."""
        return None if isinstance(self.value, str) else self.value

    def has_caveat(self, caveat: Caveat) -> bool:
        return any(present.kind == caveat.kind for present in self.caveats)

    @property
    def in_shadow(self) -> bool:
        return self.model is not None and not self.model.in_service


class Report(Record):
    """One link in a study's chain. Report `number` replaces report `number - 1`."""

    patient_id: str
    issuer: str = ""
    study_uid: str = ""
    study_date: date | None = None
    accession: str = ""
    number: int = 1
    issued_at: datetime
    moment: AssessmentTime
    facts: dict[str, FactValue] = {}
    conclusion: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    lesions: tuple[Lesion, ...] = ()
    scans: tuple[ChartedScan, ...] = ()  # oldest first
    follow_up: FollowUp | None = None
    treatments: tuple[Treatment, ...] = ()
    timeline: TreatmentTimeline = TreatmentTimeline()
    markers: tuple[MarkerResult, ...] = ()  # of every specimen, while `facts` are those at first diagnosis
    entered_facts: dict[str, FactOrigin] = {}  # those of `facts` that a person typed or imported
    notes: tuple[str, ...] = ()
    disagreements: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()  # since the report before it
    withdrawn: str | None = None  # the reason, in a link that retracts all before it
    outlines: tuple[str, ...] = ()  # the fingerprints of the measurements behind it
    needs_image_review: bool = Field(default=False, exclude_if=not_)  # its own MRI's segmentation is in doubt
    review: Review | None = None  # set if a person has accepted these findings

    @property
    def disclaimer(self) -> str:
        return VERIFIED_DISCLAIMER if self.review else DISCLAIMER

    def has_same_content(self, report: Report) -> bool:
        metadata_fields = {"number", "issued_at", "moment", "review", "needs_image_review", "changes", "conclusion"}
        return self.model_dump(exclude=metadata_fields) == report.model_dump(exclude=metadata_fields)
