"""Concordance, the fraction of patient pairs that a prediction orders correctly: AUC and Harrell's C."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from gbm_cds.models.card import Metric
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.evaluation.intervals import RowIndices, bootstrap_interval
from gbm_cds.training.tabular.cohort import BoolArray

Statistic = Callable[[RowIndices], float]


@dataclass(frozen=True)
class ComparablePairs:
    higher: BoolArray  # [i, j]: the outcomes show that i should be given a higher value than j

    @classmethod
    def from_values(cls, observed: Floats | BoolArray) -> ComparablePairs:
        return cls(np.greater.outer(observed, observed))

    @classmethod
    def from_deaths(cls, days: Floats, dead: BoolArray) -> ComparablePairs:
        outlived = np.less.outer(days, days) | (np.equal.outer(days, days) & ~dead)
        return cls(outlived & dead[:, None])

    @classmethod
    def from_intervals(cls, after: Floats, by: Floats) -> ComparablePairs:
        return cls(np.less_equal.outer(by, after) & np.less.outer(after, by))

    def build_concordance_statistic(self, predicted: Floats) -> Statistic:
        """As a function of a resample of the patients."""
        pairs = self.higher.astype(np.float32)
        concordant = pairs * ((np.sign(np.subtract.outer(predicted, predicted)) + 1) / 2).astype(np.float32)

        def compute_concordance(rows: RowIndices) -> float:
            copies = np.bincount(rows, minlength=len(pairs)).astype(np.float32)
            total = float(copies @ pairs @ copies)
            return float(copies @ concordant @ copies) / total if total else np.nan

        return compute_concordance

    def compute_metric(self, name: str, predicted: Floats) -> Metric:
        return bootstrap_metric(name, self.build_concordance_statistic(predicted), len(predicted))

    def compare_with_age(self, name: str, predicted: Floats, by_age: Floats) -> tuple[Metric, Metric, Metric]:
        """The model's figure, that of age alone, and their difference on the same resamples."""
        model_statistic, baseline_statistic = (
            self.build_concordance_statistic(predicted),
            self.build_concordance_statistic(by_age),
        )
        return (
            bootstrap_metric(name, model_statistic, len(predicted)),
            bootstrap_metric(f"{name}, age alone", baseline_statistic, len(predicted)),
            bootstrap_metric(
                f"{name}, gain over age alone",
                lambda rows: model_statistic(rows) - baseline_statistic(rows),
                len(predicted),
            ),
        )


def compute_auc(scores: NDArray[np.floating], labels: BoolArray) -> float:
    """The concordance of a binary outcome, by ranks: patches are too many for a matrix of pairs."""
    positives, negatives = labels.sum(), (~labels).sum()
    if not (positives and negatives):
        return float("nan")
    return float((rankdata(scores)[labels].mean() - (positives + 1) / 2) / negatives)


def bootstrap_metric(name: str, statistic: Statistic, patients: int) -> Metric:
    low, high = bootstrap_interval(statistic, patients)
    return create_metric(name, statistic(np.arange(patients)), patients, (low, high))


def create_metric(name: str, value: float, patients: int, interval: tuple[float, float] | None = None) -> Metric:
    bounds = (round(interval[0], 4), round(interval[1], 4)) if interval else None
    return Metric(name=name, value=round(value, 4), interval=bounds, patients=patients)
