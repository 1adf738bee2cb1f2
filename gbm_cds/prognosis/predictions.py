"""One finding for many patients at once. A report takes one patient's; a table takes the columns."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbm_cds.domain.findings import Caveat, Finding, ModelIdentity, Unit
from gbm_cds.models.registry import ModelRegistry, ModelVersion
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.timeline import SurvivalTimeline

Floats = NDArray[np.float64]
DIGITS = 4  # far below any interval's width, and above what differs between processors


@dataclass(frozen=True)
class PatientGroup:
    """Patients who get the same predictions. `rows` are their indices in the caller's list."""

    rows: Sequence[int]
    patients: Sequence[Facts]
    timeline: SurvivalTimeline
    notes: tuple[str, ...] = ()
    caveats: tuple[Caveat, ...] = ()

    def split_by[Key: Hashable](self, keys: Iterable[Key]) -> dict[Key, PatientGroup]:
        indices_by_key = defaultdict(list)
        for index, key in enumerate(keys):
            indices_by_key[key].append(index)
        return {
            key: replace(
                self,
                rows=[self.rows[member_index] for member_index in indices],
                patients=[self.patients[member_index] for member_index in indices],
            )
            for key, indices in indices_by_key.items()
        }


@dataclass(frozen=True)
class PredictionTarget:
    name: str
    title: str
    unit: Unit = "probability"


@dataclass(frozen=True)
class GroupPredictions:
    target: PredictionTarget
    group: PatientGroup
    abstained: str | None = None
    estimates: Floats | None = None  # a row for each patient: the value and its 95% bounds
    model: ModelIdentity | None = None
    inputs: tuple[str, ...] = ()
    get_missing_inputs: Callable[[Facts], tuple[str, ...]] = lambda facts: ()
    notes: tuple[str, ...] = ()
    explain: Callable[[Facts], dict[str, Any]] = lambda facts: {}  # further fields of one patient's finding
    is_relevant: bool = True  # False for another diagnosis's finding, which a table lists and a report omits

    def build_finding(self, index: int) -> Finding:
        name, title, unit = self.target.name, self.target.title, self.target.unit
        if self.estimates is None:
            return Finding(name=name, title=title, unit=unit, abstained=self.abstained)
        facts = self.group.patients[index]
        value, low, high = self.estimates[index].round(DIGITS).tolist()
        missing = self.get_missing_inputs(facts)
        return Finding(
            name=name,
            title=title,
            unit=unit,
            value=value,
            interval=(low, high),
            model=self.model,
            inputs={name: facts[name] for name in self.inputs if name not in missing},
            missing=missing,
            caveats=self.group.caveats,
            notes=(*self.group.notes, *self.notes, *self.group.timeline.notes),
            **self.explain(facts),
        )


@dataclass(frozen=True)
class ModelSelector:
    """Selects the models available to one assessment."""

    registry: ModelRegistry
    include_shadow: bool

    def select_model(self, name: str) -> ModelVersion | None:
        return self.registry.select_model(name, self.include_shadow)

    def explain_missing_model(self, name: str) -> str:
        if self.registry.list_versions(name):
            return "Its model is in shadow, and not yet in service at this site."
        return "No model for it is shipped, and this site has trained none."
