"""Training and scoring any one of the six survival models."""

from collections.abc import Iterator

import numpy as np
from lifelines import KaplanMeierFitter

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.models.card import Metric, ModelCard
from gbm_cds.prognosis.cox import CoxModel
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.prognosis.survival_curve import COX_FILE, TARGETS_BY_MONTH, CoxVariant
from gbm_cds.prognosis.timeline import DAYS_PER_MONTH
from gbm_cds.spreadsheets.table import TableSource
from gbm_cds.training.evaluation.concordance import ComparablePairs, create_metric
from gbm_cds.training.evaluation.held_out import HeldOutPredictions
from gbm_cds.training.evaluation.riskset import DYNAMIC_C_INDEX, compute_riskset_metric
from gbm_cds.training.tabular.calibration import CalibrationResult, evaluate_metrics, is_paper_recipe
from gbm_cds.training.tabular.cohort import (
    LOWER_GRADE_PATIENTS,
    TabularCohort,
    read_survival_cohort,
    select_lower_grade_patients,
)
from gbm_cds.training.tabular.cox_fit import (
    FeatureReduction,
    compute_follow_up_months,
    fit_with_lifelines,
    get_required_facts,
)
from gbm_cds.training.tabular.features import add_radiomic_features
from gbm_cds.training.tabular.holdout import split_cohort
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

EVALUATION_MONTH = 60


def read_variant_cohort(source: TableSource, site: Site, variant: CoxVariant) -> TabularCohort:
    return select_lower_grade_patients(read_survival_cohort(source), site).filter_by_known_facts(
        *get_required_facts(variant)
    )


def predict_cumulative_hazards(cox: CoxModel, cohort: TabularCohort) -> Floats:
    """Patients by months. A stratum that training never met gets the others' mean baseline."""
    unmet = np.mean([baseline.hazard for baseline in cox.baselines.values()], axis=0)
    known = {name: np.array(baseline.hazard) for name, baseline in cox.baselines.items()}
    baselines = np.array([known.get(cox.get_stratum(facts), unmet) for facts in cohort.patients])
    hazards: Floats = baselines * np.exp(cox.predict_log_hazard_ratios(cohort.patients).clip(-30, 30))[:, None]
    return hazards


def compute_risk_score(hazards: Floats) -> Floats:
    """Unlike the linear predictor, this can be compared across strata."""
    return np.log(np.maximum(hazards[:, EVALUATION_MONTH], 1e-9))


def train_curve(variant: CoxVariant, request: TrainingRequest) -> TrainedModel:
    paper = is_paper_recipe(request.recipe)
    cohort = read_variant_cohort(request.table, request.site, variant)
    cohort, features = add_radiomic_features(cohort, request) if variant.radiomics else (cohort, ())
    if variant.radiomics and not features:
        raise InvalidInputError(f"{request.table} needs the columns that `gbm-cds features` writes, or a scans column.")

    def fit(patients: TabularCohort) -> CoxModel:
        return FeatureReduction(patients, features, paper, request.seed).fit(variant)

    holdout = split_cohort(cohort, request.seed)
    tested = cohort[holdout.split.tested]
    tested.require_counts({"deaths": int(tested.dead.sum())}, "test on")
    cox, hazards = holdout.fit_and_predict(fit, predict_cumulative_hazards)
    days, dead, marker = tested.get_numeric_column("survival_days"), tested.dead, compute_risk_score(hazards)
    month = get_evaluation_month(tested)
    calibration = evaluate_calibration(hazards, tested, month)
    figures, evidence = evaluate_metrics(
        compute_concordance("C-index", hazards, tested), calibration, holdout.split.unseen
    )
    figures += (
        *_compute_additional_gaps(hazards, tested, month),
        compute_riskset_metric(DYNAMIC_C_INDEX, marker, days, dead),
    )
    validation, trained = holdout.description, holdout.training_cohort
    if len(trained) < len(cohort):
        inner = split_cohort(trained, request.seed)
        name = "C-index within the training rows"
        figures += compute_concordance(
            name, inner.fit_and_predict(fit, predict_cumulative_hazards)[1], trained[inner.split.tested]
        )[:2]
        validation += f" The verdict rests on them. Within the training rows: {inner.description}"
    card = ModelCard(
        name=variant.name,
        title=f"Survival curve from {variant.title} (Cox model)",
        intended_patients=LOWER_GRADE_PATIENTS,
        preprocessing=f"Inputs, chosen by stepwise AIC: {', '.join(cox.design.names) or 'none'}. "
        f"It needs {', '.join(cox.design.scope.required)}; "
        "another that is unknown counts as average, and widens the band.",
        training_data=request.sources,
        validation=validation,
        performance=figures,
        evidence=evidence,
        limits=(
            f"It learnt from {len(trained)} patients, of whom {trained.dead.sum()} died.",
            "It knows nothing of radiotherapy or chemotherapy, and assumes proportional hazards.",
            "The band is the uncertainty of the fit; it leaves out differences between hospitals.",
        ),
        settings={"recipe": request.recipe},
    )
    return TrainedModel(
        card, {COX_FILE: cox.model_dump_json().encode()}, build_death_predictions(hazards, tested), cohort.left_out
    )


def get_evaluation_month(tested: TabularCohort) -> int:
    return min(EVALUATION_MONTH, compute_follow_up_months(tested.get_numeric_column("survival_days")))


def build_death_predictions(
    hazards: Floats, tested: TabularCohort, max_month: int = EVALUATION_MONTH
) -> HeldOutPredictions | None:
    """Weight each patient with a known outcome by the inverse probability of being followed that long."""
    days, month = tested.get_numeric_column("survival_days"), min(max_month, get_evaluation_month(tested))
    died = tested.dead & (days <= month * DAYS_PER_MONTH)
    known = died | (days >= month * DAYS_PER_MONTH)
    if len(set(died[known])) < 2:
        return None
    just_before = np.minimum(days[known], month * DAYS_PER_MONTH) - 1e-6
    followed = KaplanMeierFitter().fit(days, ~tested.dead).survival_function_at_times(just_before.clip(0)).to_numpy()
    probabilities = -np.expm1(-hazards[known, month])
    return HeldOutPredictions(
        f"death within {month} months", probabilities, died[known], tested.ages[known], 1 / followed
    )


def compute_concordance(name: str, hazards: Floats, tested: TabularCohort) -> tuple[Metric, Metric, Metric]:
    return ComparablePairs.from_deaths(tested.get_numeric_column("survival_days"), tested.dead).compare_with_age(
        name, compute_risk_score(hazards), tested.ages
    )


def evaluate_calibration(hazards: Floats, tested: TabularCohort, month: int) -> CalibrationResult:
    risk, days = compute_risk_score(hazards), tested.get_numeric_column("survival_days")
    slope = fit_with_lifelines(risk[:, None], days, tested.dead).params_.item() if np.ptp(risk) else 0
    return CalibrationResult(slope, compute_calibration_gap(hazards, tested, month), f"survival at {month} months")


def compute_calibration_gap(hazards: Floats, tested: TabularCohort, month: int) -> float:
    observed = (
        KaplanMeierFitter().fit(tested.get_numeric_column("survival_days"), tested.dead).predict(month * DAYS_PER_MONTH)
    )
    return float(np.exp(-hazards[:, month]).mean() - observed)


def _compute_additional_gaps(hazards: Floats, tested: TabularCohort, evaluation_month: int) -> Iterator[Metric]:
    for month in sorted(TARGETS_BY_MONTH.keys() - {evaluation_month}):
        if month <= compute_follow_up_months(tested.get_numeric_column("survival_days")):
            name = f"Predicted minus observed survival at {month} months"
            yield create_metric(name, compute_calibration_gap(hazards, tested, month), len(tested))
