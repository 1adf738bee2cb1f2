"""Aggregate patch probabilities into a calibrated patient probability with its confidence interval."""

import numpy as np
from scipy.special import expit, logit

from gbm_cds.domain.statistics import Z_95
from gbm_cds.slide.arrays import Floats
from gbm_cds.slide.inference.catalog import ScoreCalibration

PROBABILITY_EPSILON = 1e-4
# An uninformative model predicts the cohort's rate. A negative slope would invert its heatmaps.
MIN_SLOPE = 0.01


def compute_weighted_vote(probabilities: Floats) -> float:
    """Method B's mean, in which each patch weighs as much as its distance from one half."""
    weights = np.abs(probabilities - 0.5)
    return float(np.average(probabilities, weights=weights)) if weights.any() else 0.5


def compute_logits(scores: Floats | float) -> Floats:
    return np.asarray(logit(np.clip(scores, PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)))


def calibrate_scores(scores: Floats | float, calibration: ScoreCalibration) -> Floats:
    return np.asarray(expit(calibration.slope * compute_logits(scores) + calibration.intercept))


def compute_confidence_interval(
    score: float, patch_logits: Floats, calibration: ScoreCalibration
) -> tuple[float, float]:
    """Return the 95% interval of the calibrated probability at `score`, the vote of the uncalibrated `patch_logits`.

    It covers the calibration's error, the sampling of patches, and the spread between laboratories.
    """
    terms = np.array([float(compute_logits(score)), 1])
    centre = terms @ (calibration.slope, calibration.intercept)
    # A few patches can agree by chance, so their own variance counts only where it exceeds that seen in validation.
    observed_variance = np.var(calibration.slope * patch_logits, ddof=1) if len(patch_logits) > 1 else 0
    variance = (
        terms @ np.array(calibration.covariance) @ terms
        + max(float(observed_variance), calibration.patch_variance) / len(patch_logits)
        + (calibration.laboratory_variance or 0)
    )
    margin = Z_95 * np.sqrt(variance)
    return float(expit(centre - margin)), float(expit(centre + margin))
