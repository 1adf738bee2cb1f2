"""Estimates with their 95% bounds, and the conversion of log odds to probability."""

import numpy as np

from gbm_cds.domain.statistics import Z_95
from gbm_cds.prognosis.predictions import Floats


def add_confidence_bounds(estimate: Floats, variance: Floats) -> Floats:
    """Adds a last axis: the estimate, its lower bound and its upper bound."""
    margin = Z_95 * np.sqrt(variance)
    return np.stack([estimate, estimate - margin, estimate + margin], axis=-1)


def apply_logistic(log_odds: Floats) -> Floats:
    return np.asarray(0.5 * (1 + np.tanh(log_odds / 2)))
