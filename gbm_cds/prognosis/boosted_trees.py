"""The published XGBoost, for a site that trains it."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import xgboost

from gbm_cds.domain.record import Record
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.intervals import add_confidence_bounds
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.prognosis.scope import ModelScope


def build_data_frame(patients: Sequence[Facts], levels: Mapping[str, tuple[str, ...]]) -> pd.DataFrame:
    """An input without levels is a number."""
    columns = {name: [facts.get(name) for facts in patients] for name in levels}
    return pd.DataFrame(
        {
            name: pd.Categorical(values, levels[name]) if levels[name] else np.array(values, float)
            for name, values in columns.items()
        }
    )


class BoostedTreesModel(Record):
    scope: ModelScope
    levels: dict[str, tuple[str, ...]]
    boosters: tuple[str, ...]  # XGBoost's JSON: the fit to all patients, then the fits to bootstrap samples

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.levels)

    @cached_property
    def _loaded_boosters(self) -> list[xgboost.Booster]:
        return [xgboost.Booster({"nthread": 1}, model_file=bytearray(text.encode())) for text in self.boosters]

    def _build_matrix(self, patients: Sequence[Facts]) -> xgboost.DMatrix:
        return xgboost.DMatrix(build_data_frame(patients, self.levels), enable_categorical=True)

    def predict_bounded_log_odds(self, patients: Sequence[Facts]) -> Floats:
        matrix = self._build_matrix(patients)
        fits = np.array([booster.predict(matrix, output_margin=True) for booster in self._loaded_boosters], float)
        return add_confidence_bounds(fits[0], fits[1:].var(0, ddof=1))

    def get_missing_inputs(self, facts: Facts) -> tuple[str, ...]:
        return tuple(name for name in self.levels if name not in facts)

    def compute_contributions(self, facts: Facts) -> dict[str, float]:
        *values, _bias = self._loaded_boosters[0].predict(self._build_matrix([facts]), pred_contribs=True)[0].tolist()
        return dict(zip(self.levels, values, strict=True))
