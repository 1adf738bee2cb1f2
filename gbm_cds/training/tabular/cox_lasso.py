"""The Cox LASSO with glmnet's objective. lifelines only smooths the penalty, so its coefficients never reach zero."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from scipy.optimize import minimize
from sklearn.model_selection import StratifiedKFold

from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.tabular.cohort import BoolArray

FOLDS = 10
PENALTY_FRACTIONS = np.geomspace(1, 0.01, 40)  # of the penalty that keeps every feature out
# The unpenalised refit that follows can't carry more.
DEATHS_PER_FEATURE = 3


class PartialLikelihood:
    """With Breslow's handling of ties."""

    def __init__(self, days: Floats, dead: BoolArray) -> None:
        self.dead = dead
        self.times, self.time_indices = np.unique(days, return_inverse=True)
        self.deaths = np.bincount(self.time_indices, dead)

    def sum_at_risk(self, weights: Floats) -> Floats:
        """At each of `times`, the sum over those still followed."""
        return np.bincount(self.time_indices, weights)[::-1].cumsum()[::-1].astype(float)

    def compute_loss(self, log_hazards: Floats) -> tuple[float, Floats]:
        """The negative log likelihood, and its gradient."""
        shifted = (log_hazards - log_hazards.max()).clip(-500)
        hazards = np.exp(shifted)
        at_risk = self.sum_at_risk(hazards)
        gradient = hazards * (self.deaths / at_risk).cumsum()[self.time_indices] - self.dead
        return float(self.deaths @ np.log(at_risk) - shifted[self.dead].sum()), gradient


@dataclass(frozen=True)
class LassoPath:
    penalties: Floats
    coefficients: Floats  # penalties by features
    deviance: Floats  # cross-validated

    @property
    def chosen(self) -> BoolArray:
        nonzero: BoolArray = self.coefficients[self.deviance.argmin()] != 0
        return nonzero


def fit_lasso_path(scores: Floats, likelihood: PartialLikelihood, penalties: Iterable[float]) -> Iterator[Floats]:
    """Each coefficient is a positive part minus a negative one, which turns the penalty into simple bounds."""
    patients, features = scores.shape

    def compute_objective(parts: Floats, penalty: float) -> tuple[float, Floats]:
        loss, gradient = likelihood.compute_loss(scores @ (parts[:features] - parts[features:]))
        slope = gradient @ scores / patients
        return loss / patients + penalty * parts.sum(), np.concatenate([penalty + slope, penalty - slope])

    parts, bounds = np.zeros(2 * features), [(0, None)] * (2 * features)
    for penalty in penalties:
        options = {"ftol": 1e-13, "gtol": 1e-7}
        parts = minimize(compute_objective, parts, args=(penalty,), jac=True, bounds=bounds, options=options).x
        yield parts[:features] - parts[features:]


def compute_held_out_deviance(
    scores: Floats, days: Floats, dead: BoolArray, penalties: Floats, trains: Iterable[BoolArray]
) -> Floats:
    """Verweij and van Houwelingen's: what each fold adds to the likelihood of the rest."""
    full_likelihood, deviance = PartialLikelihood(days, dead), np.zeros(len(penalties))
    for train in trains:
        rest, rescaled = PartialLikelihood(days[train], dead[train]), scores / np.maximum(scores[train].std(0), 1e-6)
        for index, coefficients in enumerate(fit_lasso_path(rescaled[train], rest, penalties)):
            log_hazards = rescaled @ coefficients
            deviance[index] += 2 * (
                full_likelihood.compute_loss(log_hazards)[0] - rest.compute_loss(log_hazards[train])[0]
            )
    return deviance


def cross_validate_lasso(scores: Floats, days: Floats, dead: BoolArray, seed: int) -> LassoPath:
    """`scores` are z-scores."""
    likelihood = PartialLikelihood(days, dead)
    penalties = PENALTY_FRACTIONS * np.abs(likelihood.compute_loss(np.zeros(len(days)))[1] @ scores).max() / len(days)
    path = fit_lasso_path(scores, likelihood, penalties)
    coefficients = np.array(
        [*takewhile(lambda solution: np.count_nonzero(solution) * DEATHS_PER_FEATURE <= dead.sum(), path)]
    )
    penalties = penalties[: len(coefficients)]
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(scores, dead)
    trains = (np.isin(np.arange(len(days)), train) for train, _ in folds)
    return LassoPath(penalties, coefficients, compute_held_out_deviance(scores, days, dead, penalties, trains))
