"""How much held-out log odds vary between one patient's patches, and between laboratories."""

from collections.abc import Sequence

import numpy as np

from gbm_cds.slide.arrays import Floats
from gbm_cds.training.slide.cohort import SlideCase
from gbm_cds.training.slide.platt import group_row_indices

MIN_HOSPITAL_COUNT = 5


def estimate_pooled_variance(groups: Sequence[Floats]) -> float:
    """Return the variance within `groups`, such as each patient's patches, pooled over them."""
    squares = sum(float(np.var(group)) * len(group) for group in groups)
    return squares / max(sum(len(group) - 1 for group in groups), 1)


def estimate_laboratory_variance(cases: Sequence[SlideCase], logits: Floats) -> float | None:
    """Return the between-hospital variance of `logits` at equal label, or None with too few hospitals.

    It is the ANOVA estimator of a one-way random-effects model, pooled over the two labels.
    """
    hospitals = np.array([str(case.facts.get("hospital", "")) for case in cases])
    if "" in hospitals or len(set(hospitals)) < MIN_HOSPITAL_COUNT:
        return None
    labels = np.array([case.label for case in cases])
    excess_squares = effective_count = 0.0
    for label in set(labels):
        values = logits[labels == label]
        groups = [values[rows] for rows in group_row_indices(hospitals[labels == label].tolist())]
        sizes, means = np.array([len(group) for group in groups]), np.array([group.mean() for group in groups])
        excess_squares += sizes @ (means - values.mean()) ** 2 - (len(groups) - 1) * estimate_pooled_variance(groups)
        effective_count += len(values) - sizes @ sizes / len(values)
    return max(float(excess_squares / effective_count), 0.0) if effective_count else None
