"""The interface of an assessor. To add a finding, put a module with a subclass of `Assessor` in this package."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from gbm_cds.domain.findings import Caveat, Finding, FindingCode, Report, ReportSection, Unit
from gbm_cds.domain.formatting import format_finding_value
from gbm_cds.findings.context import AssessmentContext

type HeadlineWriter = Callable[[Sequence[Finding], Report], str]


def format_headline(finding: Finding, title: str = "") -> str:
    """Return the value of `finding` as a sentence, followed by its essential caveats."""
    caveats = (caveat.text for caveat in finding.caveats if caveat.is_essential)
    return " ".join([f"{title or finding.title}: {format_finding_value(finding)}.", *caveats])


def write_first_value(findings: Sequence[Finding], report: Report) -> str:
    return next((format_headline(finding) for finding in findings if finding.value is not None), "")


@dataclass(frozen=True)
class FindingDefinition:
    """What every output needs to know of a finding, whatever its value."""

    name: str
    title: str
    section: ReportSection
    unit: Unit = "category"
    categories: Mapping[str, str] = field(default_factory=dict)  # each value, with its wording for clinicians
    is_signed: bool = False  # a change, printed with + or -
    code: FindingCode | None = None  # a standard code for the SR; without one, `name` in the private scheme
    # The conclusion has one sentence for each rank, lowest first. None leaves the finding out of it.
    headline_rank: int | None = None
    write_headline: HeadlineWriter = write_first_value  # is given all of the report's findings of this rank

    def __post_init__(self) -> None:
        if bool(self.categories) != (self.unit == "category"):
            raise ValueError(f"finding {self.name!r} needs either a numeric unit or categories, not unit={self.unit!r}")

    def create_finding(self, value: float | str | None = None, **fields: Any) -> Finding:
        """`fields` are those of `Finding`, and may replace the title."""
        declared = {"name": self.name, "title": self.title, "unit": self.unit, "value": value}
        return self.annotate_finding(Finding.model_validate(declared | fields))

    def create_abstention(self, reason: str, **fields: Any) -> Finding:
        return self.create_finding(abstained=reason, **fields)

    def annotate_finding(self, finding: Finding) -> Finding:
        """Return `finding` with what is declared here, and with the text of its caveats among its notes."""
        if isinstance(finding.value, str) and finding.value not in self.categories:
            raise ValueError(f"{finding.value!r} is not a category of {self.name}: {', '.join(self.categories)}")
        declared = {
            "section": self.section,
            "is_signed": self.is_signed,
            "code": self.code,
            "label": self.categories[finding.value] if isinstance(finding.value, str) else None,
            "notes": tuple(dict.fromkeys([*(caveat.text for caveat in finding.caveats), *finding.notes])),
        }
        return finding.model_copy(update=declared)


class Assessor(ABC):
    """Turns measurements and facts into the findings that it declares. It reads no file but a model's."""

    definitions: ClassVar[Sequence[FindingDefinition]]
    order: ClassVar[int] = 100  # `context.findings` holds the findings of the assessors with a lower order

    @abstractmethod
    def assess_case(self, context: AssessmentContext) -> Iterable[Finding]:
        """Return nothing for a case that the findings don't concern."""

    def describe_disagreements(self, context: AssessmentContext) -> Iterable[str]:
        """Return sentences on where the findings, which are in `context.findings` by now, contradict the chart."""
        return ()


def select_caveats(conditions: Mapping[Caveat, object]) -> tuple[Caveat, ...]:
    return tuple(caveat for caveat, applies in conditions.items() if applies)
