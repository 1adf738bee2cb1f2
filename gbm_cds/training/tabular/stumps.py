"""The default clinical model: bagged, monotone XGBoost stumps, calibrated on out-of-bag patients."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from gbm_cds.domain.facts import FactValue
from gbm_cds.prognosis.additive_effects import AdditiveEffect, AdditiveEffectsModel
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.intervals import apply_logistic
from gbm_cds.prognosis.predictions import DIGITS, Floats
from gbm_cds.training.tabular.cohort import MIN_PATIENTS_PER_OUTCOME, BoolArray, TabularCohort
from gbm_cds.training.tabular.holdout import encode_hospitals
from gbm_cds.training.tabular.scopes import compute_scope
from gbm_cds.training.tabular.survival_classes import get_long_survival_labels, require_both_classes

# By input: its values in order, if it is no number, and the way that the odds may move along them (0 is either).
INPUTS: dict[str, tuple[tuple[str, ...], int]] = {
    "age": ((), -1),
    "sex": (("female", "male"), 0),
    "grade": ((), -1),
    "mgmt": (("unmethylated", "methylated"), 1),
    "karnofsky": ((), 1),
    "resection": (("biopsy", "subtotal", "gross_total"), 1),
}
SETTINGS = {"objective": "binary:logistic", "max_depth": 1, "eta": 0.2, "min_child_weight": 2, "nthread": 1}
ROUNDS = (25, 50, 100, 200)
MEMBERS = 40


def fit_stumps(cohort: TabularCohort, seed: int) -> AdditiveEffectsModel:
    require_both_classes(cohort, "learn from")
    long, hospitals = (
        get_long_survival_labels(cohort),
        np.eye(encode_hospitals(cohort).max() + 1)[encode_hospitals(cohort)],
    )
    grids = {name: grid for name in INPUTS if len(grid := _build_grid(name, cohort.patients)) > 1}
    cohort.require_counts({"different ages": len(grids.get("age", ()))}, "learn from")
    grid_indices = np.column_stack([_get_grid_indices(name, grid, cohort.patients) for name, grid in grids.items()])
    # The trees may use the hospital and what it left blank. Those terms are then dropped, so no input stands for them.
    inputs = np.column_stack([grid_indices, np.isnan(grid_indices), hospitals])
    bags = np.random.default_rng(seed).integers(len(cohort), size=(MEMBERS, len(cohort)))
    settings = SETTINGS | {"monotone_constraints": tuple(INPUTS[name][1] for name in grids)}
    boosters = [xgboost.train(settings, xgboost.DMatrix(inputs[bag], long[bag]), max(ROUNDS)) for bag in bags]
    out_of_bag = np.array([np.bincount(bag, minlength=len(cohort)) == 0 for bag in bags])

    def calibrate_effects(rounds: int) -> tuple[float, AdditiveEffectsModel]:
        tables = {
            name: _tabulate_effect(boosters, rounds, inputs, column, len(grid))
            for column, (name, grid) in enumerate(grids.items())
        }
        members = _build_effects(cohort, grids, tables).predict_log_odds(cohort.patients)
        unseen = (members * out_of_bag).sum(0) / np.maximum(out_of_bag.sum(0), 1)
        loss, slope, base, spread = _fit_calibration(unseen, hospitals, long)
        return loss, _build_effects(
            cohort, grids, {name: slope * table for name, table in tables.items()}, base, spread
        )

    return min(map(calibrate_effects, ROUNDS), key=lambda candidate: candidate[0])[1]


def _build_grid(name: str, patients: Sequence[Facts]) -> tuple[FactValue, ...]:
    """The values at which an input's effect is tabulated."""
    seen = Counter(facts[name] for facts in patients if name in facts)
    if levels := INPUTS[name][0]:
        return tuple(level for level in levels if seen[level] >= MIN_PATIENTS_PER_OUTCOME)
    return tuple(sorted({round(float(value)) for value in seen})) if seen.total() >= MIN_PATIENTS_PER_OUTCOME else ()


def _get_grid_indices(name: str, grid: tuple[FactValue, ...], patients: Sequence[Facts]) -> Floats:
    return AdditiveEffect(values=grid, log_odds=()).locate_values([facts.get(name) for facts in patients]).round()


def _tabulate_effect(
    boosters: Sequence[xgboost.Booster], rounds: int, inputs: Floats, column: int, size: int
) -> Floats:
    """Members by values: the input's effect, centred on the patients in whom it is known."""
    probes = np.repeat(inputs[:1], size, axis=0)
    probes[:, column] = np.arange(size)
    table = np.array(
        [booster.inplace_predict(probes, iteration_range=(0, rounds), predict_type="margin") for booster in boosters],
        float,
    )
    known = inputs[~np.isnan(inputs[:, column]), column].astype(int)
    centred: Floats = table - table[:, known].mean(1, keepdims=True)
    return centred


def _fit_calibration(log_odds: Floats, hospitals: Floats, long: BoolArray) -> tuple[float, float, float, float]:
    """The loss, the slope, an average hospital's log odds, and how far a new hospital's may lie from it."""
    # The default ridge keeps a small hospital's intercept finite.
    fit = LogisticRegression(tol=1e-8, max_iter=1000).fit(np.column_stack([log_odds, hospitals]), long)
    slope, intercepts = max(0.0, fit.coef_[0, 0]), fit.intercept_ + fit.coef_[0, 1:]
    between = intercepts.var(ddof=1) * (1 + 1 / len(intercepts)) if len(intercepts) > 1 else 0
    loss = log_loss(long, apply_logistic(slope * log_odds + hospitals @ intercepts))
    return loss, slope, intercepts.mean(), np.sqrt(between + 1 / (len(long) * long.var()))


def _build_effects(
    cohort: TabularCohort,
    grids: dict[str, tuple[FactValue, ...]],
    tables: dict[str, Floats],
    base: float = 0,
    base_spread: float = 0,
) -> AdditiveEffectsModel:
    return AdditiveEffectsModel(
        scope=compute_scope(
            cohort.patients, required=("age",), numbers=[name for name in grids if not INPUTS[name][0]]
        ),
        base=round(base, DIGITS),
        base_spread=round(base_spread, DIGITS),
        effects={
            name: AdditiveEffect(values=grids[name], log_odds=tables[name].round(DIGITS).tolist()) for name in grids
        },
    )
