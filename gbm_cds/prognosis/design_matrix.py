"""How a patient's facts become the terms of a regression."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gbm_cds.domain.facts import FACT_DEFINITIONS, FactValue
from gbm_cds.domain.formatting import format_fact_value, get_fact_title
from gbm_cds.domain.record import Record
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.intervals import add_confidence_bounds
from gbm_cds.prognosis.predictions import DIGITS, Floats
from gbm_cds.prognosis.scope import ModelScope

MAX_LOG_RATIO = 20  # a level with no events has no finite bound


class Covariate(Record):
    """A number, in steps of `per`; or one of `levels`, with a term for each but the first."""

    name: str
    levels: tuple[FactValue, ...] = ()
    per: float = 1

    def encode_columns(self, patients: Sequence[Facts]) -> Floats:
        """Patients by terms; NaN where the input is unknown, or has a level too rare to learn from."""
        values = _get_values(self.name, patients)
        if not self.levels:
            return np.asarray(np.array(values, float)[:, None] / self.per)
        rows = np.vstack([np.eye(len(self.levels))[:, 1:], np.full(len(self.levels) - 1, np.nan)])
        indices = {level: index for index, level in enumerate(self.levels)}
        return rows[[indices.get(value, -1) for value in values]]  # type: ignore[arg-type]

    @property
    def titles(self) -> list[str]:
        title = get_fact_title(self.name)
        if self.levels:
            return [
                f"{title} {format_fact_value(level)} against {format_fact_value(self.levels[0])}"
                for level in self.levels[1:]
            ]
        step = f"{self.per:g} years" if self.name == "age" else f"{self.per:g}"
        return [f"{title}, per {step if self.name in FACT_DEFINITIONS else 'standard deviation'}"]


def _get_values(name: str, patients: Sequence[Facts]) -> list[FactValue | None]:
    if name == "codeletion_1p19q":
        # Under WHO 2021 only an IDH-mutant glioma is codeleted, so laboratories don't test the others.
        return [facts.get(name, "intact" if facts.get("idh") == "wildtype" else None) for facts in patients]
    return [facts.get(name) for facts in patients]


class RegressionDesign(Record):
    scope: ModelScope
    inputs: tuple[Covariate, ...]
    means: tuple[float, ...]  # by term, in the training patients
    covariance: tuple[tuple[float, ...], ...]  # of the terms, in the same

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.inputs)

    @property
    def term_inputs(self) -> list[str]:
        """The input behind each term."""
        return [entry.name for entry in self.inputs for _ in entry.titles]

    def build_centred_matrix(self, patients: Sequence[Facts]) -> Floats:
        columns = [entry.encode_columns(patients) for entry in self.inputs]
        return np.asarray(np.hstack([np.empty((len(patients), 0)), *columns]) - np.array(self.means))

    def build_matrix(self, patients: Sequence[Facts]) -> Floats:
        """An unknown input counts as the training patients' average."""
        return np.nan_to_num(self.build_centred_matrix(patients))

    def build_terms(self, patients: Sequence[Facts], coefficients: Floats) -> tuple[Floats, Floats]:
        """Return the design matrix, and each patient's linear predictor variance due to unknown inputs."""
        centred = self.build_centred_matrix(patients)
        return np.nan_to_num(centred), compute_quadratic_form(np.isnan(centred) * coefficients, self.covariance)

    def get_missing_inputs(self, facts: Facts) -> tuple[str, ...]:
        return tuple(
            entry.name
            for entry in self.inputs
            if entry.name not in facts or (entry.levels and facts[entry.name] not in entry.levels)
        )

    def compute_ratios(self, coefficients: Floats, variances: Floats) -> dict[str, tuple[float, float, float]]:
        titles = [title for entry in self.inputs for title in entry.titles]
        ratios = np.exp(add_confidence_bounds(coefficients, variances).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)).round(
            DIGITS
        )
        return {title: (ratio, low, high) for title, (ratio, low, high) in zip(titles, ratios.tolist(), strict=True)}


def to_square_matrix(matrix: Sequence[Sequence[float]]) -> Floats:
    """Return `matrix` as a 2D array, even when a model has no terms."""
    return np.array(matrix, float).reshape(len(matrix), len(matrix))


def compute_quadratic_form(vectors: Floats, matrix: Sequence[Sequence[float]]) -> Floats:
    """v' M v along the last axis."""
    return np.asarray((vectors @ to_square_matrix(matrix) * vectors).sum(-1))
