"""ROC and calibration plots of held-out predictions."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.figure import Figure as Drawing
from sklearn.metrics import roc_curve

from gbm_cds.domain.statistics import Z_95
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.evaluation.held_out import HeldOutPredictions
from gbm_cds.training.evaluation.page import PageSection

MAX_GROUPS, MIN_GROUP_SIZE = 10, 25


def plot_roc_and_calibration(predictions: Mapping[str, HeldOutPredictions], basis: str = "") -> Iterator[PageSection]:
    """One curve for each title. All are of one outcome."""
    if not predictions:
        return
    first = next(iter(predictions.values()))
    roc, calibration = Drawing((10, 5), layout="constrained").subplots(1, 2)
    for title, held_out in predictions.items():
        curve = roc_curve(held_out.observed, held_out.probabilities, sample_weight=held_out.weights)
        (line,) = roc.plot(*curve[:2], label=title)
        predicted, observed, low, high = compute_calibration_groups(held_out).T
        margins = np.maximum([observed - low, high - observed], 0)
        calibration.errorbar(predicted, observed, margins, fmt="o-", color=line.get_color(), capsize=2, linewidth=1)
    if first.by_age is not None:
        curve = roc_curve(first.observed, first.by_age, sample_weight=first.weights)
        roc.plot(*curve[:2], "--", color="dimgrey", label="age alone")
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="Sensitivity")
    calibration.set(title="Calibration", xlabel="Predicted", ylabel="Observed")
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    roc.figure.legend(frameon=False, loc="outside lower center", ncols=2)
    sentences = (
        f"Outcome: {first.outcome}.",
        basis,
        "Each point is a group of similar predictions, with the 95% interval of its observed share.",
        "Patients lost to follow-up are allowed for by weighting the others." * (first.weights is not None),
    )
    yield PageSection("ROC and calibration", " ".join(filter(None, sentences)), picture=roc)


def compute_calibration_groups(held_out: HeldOutPredictions) -> Floats:
    """A row for each group: the mean prediction, the observed share, and its Wilson bounds."""
    probabilities, groups = held_out.probabilities, []
    weights = np.ones(len(probabilities)) if held_out.weights is None else held_out.weights
    count = min(MAX_GROUPS, max(2, len(probabilities) // MIN_GROUP_SIZE))
    # Cut at values, not ranks, so that the table's order never splits equal predictions.
    group_indices = np.searchsorted(np.quantile(probabilities, np.arange(1, count) / count), probabilities)
    for within in (group_indices == group_index for group_index in np.unique(group_indices)):
        fractions = weights[within] / weights[within].sum()
        observed, slack = fractions @ held_out.observed[within], Z_95**2 * (fractions @ fractions)
        margin = np.sqrt(slack * max(0, observed * (1 - observed)) + slack**2 / 4)
        bounds = (observed + slack / 2 + np.array([-margin, margin])) / (1 + slack)
        groups.append([fractions @ probabilities[within], observed, *bounds])
    return np.array(groups)
