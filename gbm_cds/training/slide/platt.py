"""Platt's calibration of held-out scores."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from gbm_cds.slide.arrays import Floats, Mask
from gbm_cds.slide.inference.aggregation import MIN_SLOPE, compute_logits
from gbm_cds.slide.inference.catalog import ScoreCalibration

BOOTSTRAP_COUNT = 200


def fit_calibration(
    scores: Floats, labels: Mask, min_slope: float | None = MIN_SLOPE
) -> tuple[ScoreCalibration, float]:
    """The calibration and its mean loss. Platt's softened targets keep it finite when the scores separate."""
    terms = np.column_stack([compute_logits(scores), np.ones(len(scores))])
    targets = np.where(labels, 1 - 1 / (labels.sum() + 2), 1 / ((~labels).sum() + 2))

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        fitted = terms @ weights
        return np.mean(np.logaddexp(0, fitted) - targets * fitted), (expit(fitted) - targets) @ terms / len(terms)

    best = minimize(compute_loss, [1, 0], jac=True, bounds=[(min_slope, None), (None, None)])
    return ScoreCalibration(slope=best.x[0], intercept=best.x[1]), float(best.fun)


def bootstrap_calibration(scores: Floats, labels: Mask, groups: list[str], seed: int) -> ScoreCalibration:
    """From resampling whole groups: hospitals if there are enough, since they differ more than patients do."""
    rng, members = np.random.default_rng(seed), group_row_indices(groups)
    draws = []
    for _ in range(BOOTSTRAP_COUNT):
        rows = np.concatenate([members[index] for index in rng.integers(len(members), size=len(members))])
        resampled = fit_calibration(scores[rows], labels[rows])[0]
        draws.append((resampled.slope, resampled.intercept))
    calibration = fit_calibration(scores, labels)[0]
    return ScoreCalibration(
        slope=calibration.slope, intercept=calibration.intercept, covariance=np.cov(np.transpose(draws)).tolist()
    )


def group_row_indices(groups: list[str]) -> list[list[int]]:
    rows: dict[str, list[int]] = {}
    for row, group in enumerate(groups):
        rows.setdefault(group, []).append(row)
    return list(rows.values())
