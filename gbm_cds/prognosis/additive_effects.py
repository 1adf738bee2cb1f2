"""Bagged stumps. They add up input by input, so tables replace the trees, and serving needs no XGBoost."""

from collections.abc import Sequence

import numpy as np

from gbm_cds.domain.facts import FactValue
from gbm_cds.domain.record import Record
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.intervals import add_confidence_bounds
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.prognosis.scope import ModelScope


class AdditiveEffect(Record):
    """One input's SHAP value in log odds, at each of its `values`, in each member of the ensemble."""

    values: tuple[FactValue, ...]
    log_odds: tuple[tuple[float, ...], ...]

    def covers_value(self, value: FactValue | None) -> bool:
        return value in self.values if isinstance(self.values[0], str) else value is not None

    def locate_values(self, input_values: Sequence[FactValue | None]) -> Floats:
        """Return the fractional index of each of `input_values` in `values`; NaN if it is unknown."""
        if isinstance(self.values[0], str):
            known: dict[FactValue | None, int] = {value: index for index, value in enumerate(self.values)}
            return np.array([known.get(value, np.nan) for value in input_values], float)
        indices: Floats = np.interp(
            np.array(input_values, float), np.array(self.values, float), np.arange(len(self.values))
        )
        return indices

    def evaluate_values(self, input_values: Sequence[FactValue | None]) -> Floats:
        """Members by patients. An unknown value gets 0, the effect's average over the training patients."""
        indices, repeats = np.unique(self.locate_values(input_values), return_inverse=True)
        table: Floats = np.nan_to_num([np.interp(indices, np.arange(len(row)), row) for row in self.log_odds])
        return table[:, repeats]


class AdditiveEffectsModel(Record):
    scope: ModelScope
    base: float  # the log odds of an average patient at an average hospital
    base_spread: float  # its standard deviation at a new hospital
    effects: dict[str, AdditiveEffect]

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.effects)

    def predict_log_odds(self, patients: Sequence[Facts]) -> Floats:
        """Members by patients."""
        parts = (
            effect.evaluate_values([facts.get(name) for facts in patients]) for name, effect in self.effects.items()
        )
        return np.asarray(sum(parts, self.base))

    def predict_bounded_log_odds(self, patients: Sequence[Facts]) -> Floats:
        members = self.predict_log_odds(patients)
        return add_confidence_bounds(members.mean(0), members.var(0, ddof=1) + self.base_spread**2)

    def get_missing_inputs(self, facts: Facts) -> tuple[str, ...]:
        return tuple(name for name, effect in self.effects.items() if not effect.covers_value(facts.get(name)))

    def compute_contributions(self, facts: Facts) -> dict[str, float]:
        known = {name: effect for name, effect in self.effects.items() if effect.covers_value(facts.get(name))}
        return {name: float(effect.evaluate_values([facts[name]]).mean()) for name, effect in known.items()}
