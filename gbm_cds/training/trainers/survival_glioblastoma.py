"""The survival curve of IDH-wildtype glioblastoma: a Cox model on the facts that a hospital's feed carries."""

from collections.abc import Iterator

import numpy as np

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.models.card import Metric, ModelCard
from gbm_cds.prognosis.cox import CoxModel
from gbm_cds.prognosis.glioblastoma_curve import GLIOBLASTOMA_TARGETS, MODEL_NAME
from gbm_cds.prognosis.long_survival import LONG_SURVIVAL_TARGET
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.prognosis.survival_curve import COX_FILE
from gbm_cds.prognosis.timeline import DAYS_PER_MONTH
from gbm_cds.training.evaluation.concordance import create_metric
from gbm_cds.training.tabular.calibration import evaluate_metrics
from gbm_cds.training.tabular.cohort import (
    MIN_PATIENTS_PER_OUTCOME,
    TabularCohort,
    read_survival_cohort,
    select_eligible_patients,
)
from gbm_cds.training.tabular.cox_fit import compute_follow_up_months, fit_cox
from gbm_cds.training.tabular.feature_selection import build_design
from gbm_cds.training.tabular.holdout import FOLDS, encode_hospitals, split_cohort
from gbm_cds.training.tabular.survival_curves import (
    build_death_predictions,
    compute_calibration_gap,
    compute_concordance,
    evaluate_calibration,
    predict_cumulative_hazards,
)
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

INPUTS = ("age", "sex", "mgmt", "karnofsky", "resection")
MAX_LISTED_HOSPITALS = FOLDS + 1


def train(request: TrainingRequest) -> TrainedModel:
    if request.recipe != "default":
        raise InvalidInputError(f"{MODEL_NAME} has no recipe named {request.recipe!r}; leave --recipe out.")
    cohort = select_eligible_patients(read_survival_cohort(request.table), request.site, LONG_SURVIVAL_TARGET.name)
    holdout = split_cohort(cohort, request.seed)
    cox, hazards = holdout.fit_and_predict(fit_model, predict_cumulative_hazards)
    tested, trained = cohort[holdout.split.tested], holdout.training_cohort
    validation = holdout.description
    marked_metrics: tuple[Metric, ...] = ()
    if len(trained) < len(cohort) and (inner := split_cohort(trained, request.seed)).split.unseen:
        # A few small test cohorts are too selected to judge calibration, so every held-out patient counts.
        marked_metrics = compute_concordance("C-index in the rows marked test", hazards, tested)
        hazards = np.concatenate([hazards, inner.fit_and_predict(fit_model, predict_cumulative_hazards)[1]])
        tested = cohort[
            np.concatenate([holdout.split.tested, np.searchsorted(cohort.rows, trained.rows[inner.split.tested])])
        ]
        validation += f" Within the training rows: {inner.description} The verdict rests on both together."
    tested.require_counts({"deaths": int(tested.dead.sum())}, "test on")
    gaps = _compute_gaps(hazards, tested)
    if not gaps:
        raise InvalidInputError(
            f"{request.table} needs {MIN_PATIENTS_PER_OUTCOME} test patients followed for 6 months."
        )
    worst_month = max(gaps, key=lambda month: abs(gaps[month]))
    del gaps[worst_month]
    calibration = evaluate_calibration(hazards, tested, worst_month)
    metrics, evidence = evaluate_metrics(
        compute_concordance("C-index", hazards, tested), calibration, holdout.split.unseen
    )
    card = ModelCard(
        name=MODEL_NAME,
        title="Survival curve of glioblastoma, from clinical facts",
        intended_patients="Adults with IDH-wildtype glioblastoma (WHO 2021), from first diagnosis until progression.",
        preprocessing=f"Inputs: {', '.join(cox.design.names)}. It needs age; another that is unknown counts as "
        "average, and widens the band. The band also covers the spread between the training hospitals.",
        training_data=request.sources,
        validation=validation,
        performance=(
            *metrics,
            *_list_gap_metrics(gaps, len(tested)),
            *marked_metrics,
            *_compute_hospital_metrics(hazards, tested),
        ),
        evidence=evidence,
        limits=(
            f"It learnt from {len(trained)} patients, of whom {trained.dead.sum()} died.",
            "It knows nothing of radiotherapy or chemotherapy, and assumes proportional hazards. Its effects are "
            "associations: that of resection is not the benefit of operating.",
            "It is conditioned on being alive, not on being free of progression, so it is pessimistic for a patient "
            "who has been stable for long.",
        ),
        settings={"recipe": request.recipe},
    )
    held_out = build_death_predictions(hazards, tested, 12)
    return TrainedModel(card, {COX_FILE: cox.model_dump_json().encode()}, held_out, cohort.left_out)


def fit_model(cohort: TabularCohort, inputs: tuple[str, ...] = INPUTS) -> CoxModel:
    """Estimate effects within hospitals, so that an input which one hospital lacks can't stand for that hospital."""
    cohort.require_counts({"deaths": int(cohort.dead.sum())}, "learn from")
    known_facts = [
        {name: value for name, value in facts.items() if value != "indeterminate"} for facts in cohort.patients
    ]
    hospitals = encode_hospitals(cohort)
    cox = fit_cox(build_design(inputs, known_facts, required=("age",)), cohort, hospitals=hospitals)
    return cox.model_copy(update={"hospital_variance": _estimate_hospital_variance(cox, cohort)})


def _estimate_hospital_variance(cox: CoxModel, cohort: TabularCohort) -> float:
    """Return the variance across hospitals of log(observed / expected deaths); 0 with fewer than two."""
    (baseline,), hospitals = cox.baselines.values(), encode_hospitals(cohort)
    months = cohort.get_numeric_column("survival_days") / DAYS_PER_MONTH
    hazards = np.interp(months, np.arange(len(baseline.hazard)), baseline.hazard)
    expected = np.bincount(hospitals, hazards * np.exp(cox.predict_log_hazard_ratios(cohort.patients)))
    observed = np.bincount(hospitals, cohort.dead)
    is_large = observed >= MIN_PATIENTS_PER_OUTCOME
    return round(float(np.log(observed[is_large] / expected[is_large]).var(ddof=1)), 8) if is_large.sum() > 1 else 0


def _compute_gaps(hazards: Floats, tested: TabularCohort) -> dict[int, float]:
    followed_months = compute_follow_up_months(tested.get_numeric_column("survival_days"))
    months = [month for month in GLIOBLASTOMA_TARGETS if month <= followed_months]
    return {month: compute_calibration_gap(hazards, tested, month) for month in months}


def _list_gap_metrics(gaps: dict[int, float], patient_count: int, name_suffix: str = "") -> list[Metric]:
    return [
        create_metric(f"Predicted minus observed survival at {month} months{name_suffix}", gap, patient_count)
        for month, gap in gaps.items()
    ]


def _compute_hospital_metrics(hazards: Floats, tested: TabularCohort) -> Iterator[Metric]:
    """A pooled metric can hide a hospital at which the model fails."""
    hospitals, names = encode_hospitals(tested), tested.get_text_column("hospital")
    for hospital in np.argsort(-np.bincount(hospitals), kind="stable")[:MAX_LISTED_HOSPITALS]:
        mask = hospitals == hospital
        if not mask.all() and tested.dead[mask].sum() >= MIN_PATIENTS_PER_OUTCOME:
            name_suffix = f" at {names[mask][0]}"
            yield from compute_concordance(f"C-index{name_suffix}", hazards[mask], tested[mask])[:2]
            gaps = {month: gap for month, gap in _compute_gaps(hazards[mask], tested[mask]).items() if month >= 12}
            yield from _list_gap_metrics(gaps, int(mask.sum()), name_suffix)
