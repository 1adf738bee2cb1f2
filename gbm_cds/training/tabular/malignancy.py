"""Method C's logistic model of malignancy at diagnosis, and its two interval-censored models of transformation."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from gbm_cds.prognosis.intervals import apply_logistic
from gbm_cds.prognosis.malignancy import AFTER_SURGERY, AT_DIAGNOSIS, MalignancyTarget
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.prognosis.regression import RegressionModel, add_intercept, invert_cloglog
from gbm_cds.prognosis.timeline import DAYS_PER_MONTH
from gbm_cds.spreadsheets.facts import parse_fact_column
from gbm_cds.training.evaluation.concordance import ComparablePairs
from gbm_cds.training.evaluation.held_out import HeldOutPredictions
from gbm_cds.training.tabular.calibration import CalibrationResult, is_paper_recipe
from gbm_cds.training.tabular.cohort import BoolArray, TabularCohort, read_cohort, select_lower_grade_patients
from gbm_cds.training.tabular.feature_selection import (
    PATHOLOGY_REQUIRED,
    PREOPERATIVE_FACTS,
    RIDGE,
    Names,
    build_stepwise_design,
    list_postoperative_facts,
    screen_facts,
)
from gbm_cds.training.tabular.holdout import split_cohort
from gbm_cds.training.tabular.interval_cox import fit_interval_cox
from gbm_cds.training.tabular.regression_card import compute_linear_predictor, package_regression
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

MALIGNANT, LAST_CLEAR, FIRST_MALIGNANT = "malignant", "last_clear_days", "first_malignant_days"
BOOTSTRAP_FITS = 100


def train_at_diagnosis(request: TrainingRequest) -> TrainedModel:
    is_paper_recipe(request.recipe)
    cohort = select_lower_grade_patients(read_cohort(request.table, [MALIGNANT]), request.site)
    labels = np.array(parse_fact_column(cohort.table, "enhancement", MALIGNANT), str)  # any fact that is yes or no

    def get_labels(patients: TabularCohort, purpose: str) -> BoolArray:
        malignant: BoolArray = labels[patients.rows] == "yes"
        patients.require_counts({"malignant tumours": malignant.sum(), "others": (~malignant).sum()}, purpose)
        return malignant

    def fit(patients: TabularCohort) -> RegressionModel:
        malignant, names = get_labels(patients, "learn from"), _list_candidates(PREOPERATIVE_FACTS, patients)
        design = build_stepwise_design(
            names, patients.patients, ["age"], lambda terms: _fit_logistic(terms, malignant)[2]
        )
        coefficients, covariance, _ = _fit_logistic(design.build_matrix(patients.patients), malignant)
        return RegressionModel(design=design, link="logit", coefficients=coefficients, covariance=covariance)

    known = cohort.filter_patients(np.isin(labels[cohort.rows], ("yes", "no")), f"There is no value for {MALIGNANT}.")
    holdout = split_cohort(known, request.seed)
    malignant = get_labels(holdout.cohort[holdout.split.tested], "test on")
    model, log_odds = holdout.fit_and_predict(fit, compute_linear_predictor)
    calibration = CalibrationResult.from_log_odds(log_odds, malignant)
    trained = package_regression(
        AT_DIAGNOSIS, model, holdout, ComparablePairs.from_values(malignant), log_odds, calibration, request
    )
    ages = known[holdout.split.tested].ages
    return replace(
        trained, held_out=HeldOutPredictions("malignant at diagnosis", apply_logistic(log_odds), malignant, ages)
    )


def train_transformation(outlook: MalignancyTarget, request: TrainingRequest) -> TrainedModel:
    paper, operated, horizon = (
        is_paper_recipe(request.recipe),
        outlook is AFTER_SURGERY,
        outlook.months * DAYS_PER_MONTH,
    )
    required = ("age", *PATHOLOGY_REQUIRED) if operated else ("age",)
    cohort = select_lower_grade_patients(
        read_cohort(request.table, [LAST_CLEAR, FIRST_MALIGNANT]), request.site
    ).filter_by_known_facts(*required)
    after, by = _read_intervals(cohort)
    for text in cohort.get_text_column(FIRST_MALIGNANT)[by < after]:
        raise cohort.table.create_cell_error(FIRST_MALIGNANT, str(text), f"it can't come before {LAST_CLEAR}")
    enhancing = np.array([facts.get("enhancement") == "yes" for facts in cohort.patients], bool)

    def get_intervals(patients: TabularCohort, purpose: str) -> tuple[Floats, Floats]:
        after, by = _read_intervals(patients)
        counts = {"transformations seen by": (by <= horizon).sum(), "tumours still clear at": (after >= horizon).sum()}
        patients.require_counts(
            {f"{description} {outlook.months} months": count for description, count in counts.items()}, purpose
        )
        return after, by

    def fit(patients: TabularCohort) -> RegressionModel:
        after, by = get_intervals(patients, "learn from")
        names = _list_candidates(list_postoperative_facts(paper) if operated else PREOPERATIVE_FACTS, patients)
        design = build_stepwise_design(
            names, patients.patients, required, lambda terms: fit_interval_cox(terms, after, by).log_likelihood
        )
        terms = design.build_matrix(patients.patients)
        # The baseline has as many parameters as there are intervals, so only the kept model is worth a bootstrap.
        draws = BOOTSTRAP_FITS if len(patients) == len(holdout.training_cohort) else 0
        bags = np.random.default_rng(request.seed).integers(len(terms), size=(draws, len(terms)))
        point = _fit_at_horizon(terms, after, by, horizon)
        spread = np.reshape(
            [_fit_at_horizon(terms[bag], after[bag], by[bag], horizon) for bag in bags], (-1, len(point))
        )
        covariance = (spread - point).T @ (spread - point) / max(1, draws)
        return RegressionModel(
            design=design, link="cloglog", coefficients=point.tolist(), covariance=covariance.tolist()
        )

    at_start = np.where((by == 0) | enhancing, "The tumour enhanced from the start.", "")
    reasons = np.where(np.isnan(after), f"There is no value for {LAST_CLEAR}.", at_start)
    holdout = split_cohort(cohort.exclude_patients(reasons.tolist()), request.seed)
    after, by = get_intervals(holdout.cohort[holdout.split.tested], "test on")
    model, log_hazards = holdout.fit_and_predict(fit, compute_linear_predictor)
    slope = fit_interval_cox((log_hazards - log_hazards.mean())[:, None], after, by).coefficients.item()
    observed = invert_cloglog(_fit_at_horizon(np.empty((len(by), 0)), after, by, horizon)).item()
    calibration = CalibrationResult(slope, float(invert_cloglog(log_hazards).mean() - observed))
    return package_regression(
        outlook, model, holdout, ComparablePairs.from_intervals(after, by), log_hazards, calibration, request
    )


def _list_candidates(facts: Names, cohort: TabularCohort) -> Names:
    """Enhancement defines the outcome, so it can't be an input."""
    return screen_facts(tuple(name for name in facts if name != "enhancement"), cohort.patients)


def _read_intervals(cohort: TabularCohort) -> tuple[Floats, Floats]:
    return cohort.get_numeric_column(LAST_CLEAR), np.nan_to_num(cohort.get_numeric_column(FIRST_MALIGNANT), nan=np.inf)


def _fit_at_horizon(terms: Floats, after: Floats, by: Floats, horizon_days: float) -> Floats:
    fitted = fit_interval_cox(terms, after, by)
    return np.concatenate([[np.log(fitted.compute_cumulative_hazard(horizon_days))], fitted.coefficients])


def _fit_logistic(terms: Floats, outcome: BoolArray) -> tuple[tuple[float, ...], tuple[tuple[float, ...], ...], float]:
    """The coefficients with the intercept first, their covariance, and the log likelihood."""
    columns = add_intercept(terms)
    fitter = LogisticRegression(alpha=RIDGE, fit_intercept=False, solver="newton-cholesky", tol=1e-8)
    coefficients = fitter.fit(columns, outcome).coef_[0]
    log_odds = columns @ coefficients
    information = (columns.T * apply_logistic(log_odds) * apply_logistic(-log_odds)) @ columns + RIDGE * np.eye(
        len(coefficients)
    )
    log_likelihood = float((outcome * log_odds - np.logaddexp(0, log_odds)).sum())
    return coefficients.tolist(), np.linalg.inv(information).tolist(), log_likelihood
