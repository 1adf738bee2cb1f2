"""A slide prediction's interval, and the variances behind it."""

import numpy as np
import pytest
from scipy.special import expit, logit

from gbm_cds.slide.inference.aggregation import compute_confidence_interval
from gbm_cds.slide.inference.catalog import ScoreCalibration
from gbm_cds.training.slide.cohort import SlideCase
from gbm_cds.training.slide.variance_components import estimate_laboratory_variance


@pytest.mark.parametrize(("patch_logits", "variance"), [([2], 4 + 1), ([2] * 16, 4 / 16 + 1), ([-1, 5], 18 / 2 + 1)])
def test_the_interval_covers_patch_sampling_and_laboratories(patch_logits, variance):
    calibration = ScoreCalibration(slope=1, intercept=0, patch_variance=4, laboratory_variance=1)
    actual = logit(compute_confidence_interval(expit(2), np.array(patch_logits, float), calibration))
    assert actual == pytest.approx(2 + np.array([-1.96, 1.96]) * variance**0.5, abs=1e-3)


@pytest.mark.parametrize("expected", [0, 2.25])
def test_the_laboratory_variance_is_recovered_though_hospitals_differ_in_prevalence(expected):
    rng = np.random.default_rng(0)
    hospitals = rng.integers(300, size=6000)
    labels = rng.random(6000) < rng.random(300)[hospitals]
    logits = 4 * labels + rng.normal(0, expected**0.5, 300)[hospitals] + rng.normal(0, 2, 6000)
    cases = [
        SlideCase("", {"hospital": int(key)}, label, None, None) for key, label in zip(hospitals, labels, strict=True)
    ]
    assert estimate_laboratory_variance(cases, logits) == pytest.approx(expected, rel=0.2, abs=0.1)
    assert estimate_laboratory_variance(cases[:4], logits[:4]) is None
