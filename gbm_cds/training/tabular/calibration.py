"""Calibration on held-out patients, and the evidence rule applied to a tabular model's metrics."""

from dataclasses import dataclass

from sklearn.linear_model import LogisticRegression

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.models.card import Evidence, Metric
from gbm_cds.prognosis.intervals import apply_logistic
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.evaluation.concordance import create_metric
from gbm_cds.training.evaluation.evidence import evaluate_evidence
from gbm_cds.training.tabular.cohort import BoolArray

RECIPES = ("default", "paper")


@dataclass(frozen=True)
class CalibrationResult:
    slope: float
    gap: float  # predicted minus observed
    of: str = "share"

    @classmethod
    def from_log_odds(cls, log_odds: Floats, outcome: BoolArray) -> CalibrationResult:
        slope = LogisticRegression(alpha=0).fit((log_odds - log_odds.mean())[:, None], outcome).coef_.item()
        return cls(slope, float(apply_logistic(log_odds).mean() - outcome.mean()))

    def to_metrics(self, patients: int, name_suffix: str = "") -> tuple[Metric, Metric]:
        return (
            create_metric(f"Calibration slope{name_suffix}", self.slope, patients),
            create_metric(f"Predicted minus observed {self.of}{name_suffix}", self.gap, patients),
        )


def evaluate_metrics(
    compared: tuple[Metric, Metric, Metric], calibration: CalibrationResult, unseen: bool
) -> tuple[tuple[Metric, ...], Evidence]:
    score, baseline, _ = compared
    evidence = evaluate_evidence(score, baseline, calibration.slope, calibration.gap, unseen=unseen)
    return (*compared, *calibration.to_metrics(score.patients)), evidence


def is_paper_recipe(recipe: str) -> bool:
    if recipe not in RECIPES:
        raise InvalidInputError(f"There is no recipe named {recipe!r}; choose {' or '.join(RECIPES)}.")
    return recipe == "paper"
