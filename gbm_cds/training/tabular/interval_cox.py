"""The Cox model for an event known only to lie between two visits (Finkelstein, Biometrics 42:845, 1986).

lifelines fits such data only with a parametric baseline.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.tabular.feature_selection import RIDGE

MIN_HAZARD = 1e-10


@dataclass(frozen=True)
class IntervalCox:
    coefficients: Floats
    log_likelihood: float
    starts: Floats  # Turnbull's intervals, in which alone the baseline hazard can rise
    ends: Floats
    jumps: Floats

    def compute_cumulative_hazard(self, time: float) -> float:
        """The data don't say where in an interval the hazard rises; it is taken to rise evenly."""
        risen = np.clip((time - self.starts) / (self.ends - self.starts), 0, 1)
        return max(MIN_HAZARD, float(risen @ self.jumps))


def fit_interval_cox(terms: Floats, after: Floats, by: Floats) -> IntervalCox:
    """The event came in (after, by]. `by` is infinite if it never came, and equals `after` if its time is exact."""
    after = np.where(after == by, by - 1e-6, after)
    seen, spread = np.isfinite(by), np.maximum(terms.std(0), 1e-6)
    ends = np.unique(by[seen])
    starts = np.sort(after)[np.sort(after).searchsorted(ends) - 1]
    innermost = starts >= np.concatenate([[-np.inf], ends[:-1]])
    starts, ends = starts[innermost], ends[innermost]
    passed = (ends <= after[:, None]).astype(float)
    within = ((ends > after[:, None]) & (ends <= by[:, None]))[seen].astype(float)
    scores, count = terms / spread, terms.shape[1]
    # Late jumps rest on few patients and are large; on this scale all are alike, and the search is short.
    scale = 1 / np.sqrt((passed.sum(0) + 1) * len(after))

    def compute_objective(point: Floats) -> tuple[float, Floats]:
        slopes, jumps = point[:count], point[count:] * scale
        ratios = np.exp((scores @ slopes).clip(-30, 30))
        before, during = ratios * (passed @ jumps), ratios[seen] * (within @ jumps)
        odds = np.exp(-during) / -np.expm1(-during)
        loss = before.sum() - np.log(-np.expm1(-during)).sum() + RIDGE * slopes @ slopes / 2
        by_slope = before @ scores - (odds * during) @ scores[seen] + RIDGE * slopes
        return loss, np.concatenate([by_slope, (ratios @ passed - (odds * ratios[seen]) @ within) * scale])

    start = np.concatenate([np.zeros(count), 1 / (max(1, len(ends)) * scale)])
    bounds = [(None, None)] * count + [(MIN_HAZARD, None)] * len(ends)
    solution = minimize(compute_objective, start, jac=True, bounds=bounds, options={"ftol": 1e-11, "maxcor": 30})
    return IntervalCox(solution.x[:count] / spread, -float(solution.fun), starts, ends, solution.x[count:] * scale)
