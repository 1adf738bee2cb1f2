"""Splitting of a tabular cohort into training and held-out patients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.evaluation.intervals import RowIndices
from gbm_cds.training.evaluation.splitting import PatientSplit, parse_test_mask, split_patients
from gbm_cds.training.tabular.cohort import BoolArray, TabularCohort

FOLDS = 5
REFIT_NOTE = "Each was scored by a fit to the rest, with every choice made again. The final model is a fit to all."


@dataclass(frozen=True)
class Holdout:
    cohort: TabularCohort
    split: PatientSplit

    @property
    def training_cohort(self) -> TabularCohort:
        """The patients on whom the final model is fitted."""
        return exclude_test_rows(self.cohort)

    @property
    def description(self) -> str:
        return self.split.description + f" {REFIT_NOTE}" * (not get_test_mask(self.cohort).any())

    def fit_and_predict[Fitted](
        self, fit: Callable[[TabularCohort], Fitted], predict: Callable[[Fitted, TabularCohort], Floats]
    ) -> tuple[Fitted, Floats]:
        """Return the final model, and the held-out predictions for `split.tested`."""
        models = [fit(self.cohort[train]) for train, _ in self.split.folds]
        predictions = [predict(model, self.cohort[test]) for model, test in zip(models, self.split.tests, strict=True)]
        return models[0] if get_test_mask(self.cohort).any() else fit(self.cohort), np.concatenate(predictions)


def get_test_mask(cohort: TabularCohort) -> BoolArray:
    return parse_test_mask(cohort.table)[cohort.rows]


def exclude_test_rows(cohort: TabularCohort) -> TabularCohort:
    return cohort.filter_patients(~get_test_mask(cohort), "Marked test, and so kept for `train` to score once.")


def encode_hospitals(cohort: TabularCohort) -> RowIndices:
    """A number for each hospital; all 0 if the table names none."""
    names = np.char.lower(cohort.get_text_column("hospital"))
    if any(names) and not all(names):
        raise cohort.table.create_cell_error("hospital", "", "name every patient's hospital, or remove the column")
    return np.unique(names, return_inverse=True)[1]


def split_cohort(cohort: TabularCohort, seed: int) -> Holdout:
    cohort.require_counts({"patients": len(cohort)}, "learn from")
    if (test_mask := get_test_mask(cohort)).any():
        cohort.require_counts({"patients not marked test": int((~test_mask).sum())}, "learn from")
    hospitals = [f"{number:06}" for number in encode_hospitals(cohort)]
    dates = [str(facts.get("diagnosis_date", "")) for facts in cohort.patients]
    return Holdout(cohort, split_patients(hospitals, dates, FOLDS, seed, test_mask=test_mask))
