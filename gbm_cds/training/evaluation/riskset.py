"""Incident/dynamic AUC and its C-index (Heagerty and Zheng, Biometrics 61:92, 2005), as method C scores its models."""

import numpy as np
from scipy.optimize import minimize_scalar

from gbm_cds.models.card import Metric
from gbm_cds.prognosis.cox import MAX_MONTH
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.prognosis.timeline import DAYS_PER_MONTH
from gbm_cds.training.evaluation.concordance import bootstrap_metric
from gbm_cds.training.tabular.cohort import BoolArray
from gbm_cds.training.tabular.cox_lasso import PartialLikelihood

DYNAMIC_C_INDEX = "Incident/dynamic C-index"
MAX_SLOPE = 10  # log hazard per standard deviation of the marker; a perfect order has no finite fit


def compute_riskset_auc(marker: Floats, days: Floats, dead: BoolArray) -> tuple[Floats, Floats, Floats]:
    """At each day of death within ten years: the day, the AUC, and its weight in the C-index."""
    likelihood, score = PartialLikelihood(days, dead), (marker - marker.mean()) / (marker.std() or 1)
    slope = minimize_scalar(lambda trial: likelihood.compute_loss(trial * score)[0], bounds=(-MAX_SLOPE, MAX_SLOPE)).x
    followed = likelihood.sum_at_risk(np.ones(len(days)))
    survival = np.cumprod(1 - likelihood.deaths / followed)
    counted = (likelihood.deaths > 0) & (survival > 0) & (likelihood.times <= MAX_MONTH * DAYS_PER_MONTH)
    times = likelihood.times[counted, None]
    order = np.argsort(score)
    score, days, dead = score[order], days[order], dead[order]
    # Anyone at risk is the case, in proportion to their hazard; those who outlive the day are the controls.
    cases = (days >= times) * np.exp(slope * score)
    controls = np.pad(((days > times) | ((days == times) & ~dead)).cumsum(1), ((0, 0), (1, 0)))
    lower = (controls[:, score.searchsorted(score, "left")] + controls[:, score.searchsorted(score, "right")]) / 2
    auc = (cases * lower).sum(1) / cases.sum(1) / controls[:, -1]
    return times[:, 0], auc, (-np.diff(survival, prepend=1) * survival)[counted]


def compute_riskset_c_index(marker: Floats, days: Floats, dead: BoolArray) -> float:
    _, auc, weights = compute_riskset_auc(marker, days, dead)
    return float(np.average(auc, weights=weights)) if len(auc) else np.nan


def compute_riskset_metric(name: str, marker: Floats, days: Floats, dead: BoolArray) -> Metric:
    return bootstrap_metric(name, lambda rows: compute_riskset_c_index(marker[rows], days[rows], dead[rows]), len(days))
