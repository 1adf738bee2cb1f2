"""Method C's model of growth velocity: a LASSO chooses the inputs, and a linear model is fitted to them."""

import numpy as np
from scipy.stats import linregress
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold

from gbm_cds.prognosis.malignancy import VELOCITY
from gbm_cds.prognosis.regression import RegressionModel, add_intercept
from gbm_cds.training.evaluation.concordance import ComparablePairs
from gbm_cds.training.tabular.calibration import CalibrationResult, is_paper_recipe
from gbm_cds.training.tabular.cohort import TabularCohort
from gbm_cds.training.tabular.feature_selection import (
    build_design,
    drop_correlated_features,
    list_postoperative_facts,
    screen_facts,
)
from gbm_cds.training.tabular.holdout import split_cohort
from gbm_cds.training.tabular.regression_card import compute_linear_predictor, package_regression
from gbm_cds.training.tabular.velocities import VelocityCohort, read_velocity_cohort
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

PATIENTS_PER_TERM = 5


def train(request: TrainingRequest) -> TrainedModel:
    return train_on_cohort(read_velocity_cohort(request), request)


def train_on_cohort(velocity_cohort: VelocityCohort, request: TrainingRequest) -> TrainedModel:
    paper, holdout = is_paper_recipe(request.recipe), split_cohort(velocity_cohort.cohort, request.seed)
    tested = velocity_cohort.cohort[holdout.split.tested]
    tested.require_counts({"patients with a velocity": len(tested)}, "test on")
    model, predicted = holdout.fit_and_predict(
        lambda cohort: _fit_regression(velocity_cohort, cohort, paper, request.seed), compute_linear_predictor
    )
    observed = velocity_cohort.get_mm_per_year(tested)
    slope = linregress(predicted, observed).slope if np.ptp(predicted) else 0
    gap = (predicted.mean() - observed.mean()) / (np.abs(observed).mean() or 1)
    calibration = CalibrationResult(slope, gap, "velocity, as a share of its mean")
    return package_regression(
        VELOCITY, model, holdout, ComparablePairs.from_values(observed), predicted, calibration, request
    )


def _fit_regression(velocity_cohort: VelocityCohort, cohort: TabularCohort, paper: bool, seed: int) -> RegressionModel:
    cohort.require_counts({"patients with a velocity": len(cohort)}, "learn from")
    patients, velocities = cohort.patients, velocity_cohort.get_mm_per_year(cohort)
    design = build_design(
        (
            *screen_facts(list_postoperative_facts(paper), patients),
            *drop_correlated_features(velocity_cohort.features, patients),
        ),
        patients,
    )
    chosen: tuple[str, ...] = ()
    if design.names:
        terms = design.build_matrix(patients)
        lasso = LassoCV(cv=KFold(10, shuffle=True, random_state=seed), eps=0.01, max_iter=10_000)
        sizes = np.abs(lasso.fit(terms / terms.std(0), velocities).coef_)
        strongest = np.argsort(-sizes)[: min(np.count_nonzero(sizes), len(cohort) // PATIENTS_PER_TERM)]
        chosen = tuple(dict.fromkeys(design.term_inputs[index] for index in sorted(strongest)))
    design = build_design(chosen, patients, required=["age"])
    columns = add_intercept(design.build_matrix(patients))
    coefficients, _, rank, _ = np.linalg.lstsq(columns, velocities)
    variance = float(((velocities - columns @ coefficients) ** 2).sum() / (len(cohort) - rank))
    return RegressionModel(
        design=design,
        link="identity",
        coefficients=coefficients.tolist(),
        covariance=(variance * np.linalg.pinv(columns.T @ columns)).tolist(),
        residual_variance=variance,
    )
