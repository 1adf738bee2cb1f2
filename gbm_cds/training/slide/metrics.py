"""A slide model's metrics on held-out patients, and simple baselines on the same folds."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.stats import binomtest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gbm_cds.models.card import Metric
from gbm_cds.slide.arrays import Floats, Integers, Mask
from gbm_cds.training.evaluation.concordance import compute_auc
from gbm_cds.training.evaluation.intervals import bootstrap_interval
from gbm_cds.training.evaluation.splitting import PatientSplit
from gbm_cds.training.slide.cohort import SlideCase
from gbm_cds.training.slide.platt import group_row_indices
from gbm_cds.training.slide.validation import get_labels

Statistic = Callable[[Integers], float]
Subgroup = Callable[[Mapping[str, object]], bool]
MIN_LABEL_COUNT = 5  # in a subgroup, for its metric to be reported


def compute_metric(name: str, cases: Sequence[SlideCase], statistic: Statistic) -> Metric:
    """The interval comes from resampling patients."""
    members = group_row_indices([case.patient for case in cases])
    interval = bootstrap_interval(
        lambda sampled: statistic(np.concatenate([members[index] for index in sampled])), len(members)
    )
    value, low, high = np.round([statistic(np.arange(len(cases))), *interval], 4)
    return Metric(name=name, value=value, interval=(low, high), patients=len(members))


def compute_auc_metric(name: str, cases: Sequence[SlideCase], scores: Floats) -> Metric:
    labels = get_labels(cases)
    return compute_metric(name, cases, lambda rows: compute_auc(scores[rows], labels[rows]))


def compute_fraction_metric(name: str, cases: Sequence[SlideCase], hits: Mask, included: Mask) -> Metric:
    patients = [case.patient for case, is_included in zip(cases, included, strict=True) if is_included]
    if len(set(patients)) == len(patients):  # resampling gives a fraction of 0 or 1 no interval
        low, high = np.round(binomtest(int(hits[included].sum()), len(patients)).proportion_ci(method="wilson"), 4)
        return Metric(name=name, value=hits[included].mean().round(4), interval=(low, high), patients=len(patients))
    return compute_metric(
        name, [cases[row] for row in np.flatnonzero(included).tolist()], lambda rows: hits[included][rows].mean()
    )


def compute_external_metrics(cases: Sequence[SlideCase], probabilities: Floats) -> list[Metric]:
    """Return those of AUC, sensitivity and specificity that the labels of the external `cases` allow."""
    labels, suffix = get_labels(cases), f"on {describe_external_source(cases)}"
    is_correct = (probabilities >= 0.5) == labels
    return [
        *([compute_auc_metric(f"AUC {suffix}", cases, probabilities)] if len(set(labels)) == 2 else []),
        *(
            compute_fraction_metric(f"{name} at 50% {suffix}", cases, is_correct, labels == label)
            for name, label in (("Sensitivity", True), ("Specificity", False))
            if label in labels
        ),
    ]


def describe_external_source(cases: Sequence[SlideCase]) -> str:
    hospitals = sorted({str(case.facts.get("hospital", "")) for case in cases} - {""})
    return f"external patients ({', '.join(hospitals)})" if 0 < len(hospitals) <= 2 else "external patients"


def compute_subgroup_metrics(
    cases: Sequence[SlideCase], scores: Floats, subgroups: Mapping[str, Subgroup]
) -> list[Metric]:
    metrics, labels = [], get_labels(cases)
    for name, is_member in subgroups.items():
        rows = [row for row, case in enumerate(cases) if is_member(case.facts)]
        if np.bincount(labels[rows], minlength=2).min() >= MIN_LABEL_COUNT:
            metrics.append(compute_auc_metric(f"AUC {name}", [cases[row] for row in rows], scores[rows]))
    return metrics


def compute_within_hospital_auc(cases: Sequence[SlideCase], scores: Floats) -> list[Metric]:
    """Only pairs from one hospital are compared, so that its stain can't help."""
    labels = get_labels(cases)
    hospitals = np.unique([str(case.facts.get("hospital", "")) for case in cases], return_inverse=True)[1]
    mixed = np.isin(hospitals, np.intersect1d(hospitals[labels], hospitals[~labels]))
    if not hospitals.any() or np.bincount(labels[mixed], minlength=2).min() < MIN_LABEL_COUNT:
        return []
    scores, labels, hospitals = scores[mixed], labels[mixed], hospitals[mixed]

    def compute_statistic(rows: Integers) -> float:
        positives, negatives = rows[labels[rows]], rows[~labels[rows]]
        order = np.sign(scores[positives, None] - scores[negatives])[hospitals[positives, None] == hospitals[negatives]]
        return float(order.mean() + 1) / 2 if order.size else float("nan")

    return [
        compute_metric(
            "AUC within hospitals", [cases[row] for row in np.flatnonzero(mixed).tolist()], compute_statistic
        )
    ]


def predict_baseline(cases: Sequence[SlideCase], split: PatientSplit, inputs: Floats) -> Floats:
    """A logistic regression's held-out probabilities, in the order of the folds' test rows."""
    labels, model = get_labels(cases), make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    return np.concatenate(
        [model.fit(inputs[train], labels[train]).predict_proba(inputs[test])[:, 1] for train, test in split.folds]
    )
