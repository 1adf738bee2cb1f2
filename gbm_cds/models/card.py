"""The model card: training data, intended patients, performance and evidence."""

from typing import Any

from gbm_cds.domain.record import Record


class DataSource(Record):
    name: str
    credit: str
    terms: str


class Metric(Record):
    name: str
    value: float
    interval: tuple[float, float] | None = None  # 95%
    patients: int

    def __str__(self) -> str:
        bounds = f" (95% CI {self.interval[0]:.3f} to {self.interval[1]:.3f})" if self.interval else ""
        return f"{self.name}: {self.value:.3f}{bounds}, {self.patients} patients"


class Evidence(Record):
    """The verdict of the evidence rule on patients that the model never saw."""

    passed: bool
    reason: str


class ModelCard(Record):
    name: str
    version: int = 0  # the registry numbers it
    title: str
    intended_patients: str
    preprocessing: str
    training_data: tuple[DataSource, ...]
    validation: str  # how patients were held out
    performance: tuple[Metric, ...]  # the headline first, baselines among them
    evidence: Evidence
    limits: tuple[str, ...] = ()
    settings: dict[str, Any] = {}  # whatever the model's own code needs to run it
    files: dict[str, str] = {}  # SHA-256 by file name; the registry fills it
