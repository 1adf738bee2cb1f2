"""Long against short survival in IDH-wildtype glioblastoma, from clinical facts."""

from collections.abc import Iterator

import numpy as np

from gbm_cds.models.card import Metric, ModelCard
from gbm_cds.prognosis.additive_effects import AdditiveEffectsModel
from gbm_cds.prognosis.boosted_trees import BoostedTreesModel
from gbm_cds.prognosis.intervals import apply_logistic
from gbm_cds.prognosis.long_survival import (
    EFFECTS_FILE,
    INTERPRETATION_NOTE,
    LONG_MONTHS,
    LONG_SURVIVAL_TARGET,
    SHORT_MONTHS,
    TREES_FILE,
)
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.evaluation.concordance import ComparablePairs, bootstrap_metric
from gbm_cds.training.evaluation.held_out import HeldOutPredictions
from gbm_cds.training.tabular.calibration import CalibrationResult, evaluate_metrics, is_paper_recipe
from gbm_cds.training.tabular.cohort import MIN_PATIENTS_PER_OUTCOME, TabularCohort
from gbm_cds.training.tabular.holdout import FOLDS, encode_hospitals, split_cohort
from gbm_cds.training.tabular.paper_trees import fit_trees
from gbm_cds.training.tabular.stumps import fit_stumps
from gbm_cds.training.tabular.survival_classes import (
    OUTCOME,
    get_long_survival_labels,
    read_long_and_short_survivors,
    require_both_classes,
)
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

EARLY_FACTS = ("age", "sex", "mgmt")
STUMPS = (
    "Bagged XGBoost stumps, monotone in every input but sex. An unknown input adds nothing to the log odds. "
    "The interval covers the spread of the bagged fits and of the hospitals' base rates."
)
TREES = "The published XGBoost settings, without the research assays. The interval is the spread of bootstrap fits."


def train(request: TrainingRequest) -> TrainedModel:
    paper = is_paper_recipe(request.recipe)
    holdout = split_cohort(read_long_and_short_survivors(request.table, request.site), request.seed)
    tested = holdout.cohort[holdout.split.tested]
    require_both_classes(tested, "test on")
    fit = fit_trees if paper else fit_stumps
    model, predictions = holdout.fit_and_predict(lambda cohort: fit(cohort, request.seed), _predict_log_odds)
    log_odds, from_early_facts = predictions.T
    long = get_long_survival_labels(tested)
    pairs = ComparablePairs.from_values(long)
    compared = pairs.compare_with_age("AUC", log_odds, -tested.ages)
    figures, evidence = evaluate_metrics(
        compared, CalibrationResult.from_log_odds(log_odds, long), holdout.split.unseen
    )
    early, _, early_gain = pairs.compare_with_age("AUC from age, sex and MGMT only", from_early_facts, -tested.ages)
    card = ModelCard(
        name=LONG_SURVIVAL_TARGET.name,
        title=LONG_SURVIVAL_TARGET.title,
        intended_patients="Adults with IDH-wildtype glioblastoma (WHO 2021), at first diagnosis.",
        preprocessing=f"Inputs: {', '.join(model.inputs)}. {TREES if paper else STUMPS}",
        training_data=request.sources,
        validation=holdout.description,
        performance=(*figures, early, early_gain, *_compute_hospital_metrics(tested, log_odds)),
        evidence=evidence,
        limits=(
            INTERPRETATION_NOTE,
            f"Deaths between {SHORT_MONTHS} and {LONG_MONTHS} months, and patients last seen alive before "
            f"{LONG_MONTHS}, were left out of training and testing.",
            "It knows nothing of radiotherapy or chemotherapy, and its effects are associations: "
            "that of resection is not the benefit of operating.",
        ),
        settings={"recipe": request.recipe},
    )
    files = {TREES_FILE if paper else EFFECTS_FILE: model.model_dump_json().encode()}
    return TrainedModel(
        card, files, HeldOutPredictions(OUTCOME, apply_logistic(log_odds), long, -tested.ages), holdout.cohort.left_out
    )


def _predict_log_odds(model: AdditiveEffectsModel | BoostedTreesModel, cohort: TabularCohort) -> Floats:
    early = [{name: facts[name] for name in EARLY_FACTS if name in facts} for facts in cohort.patients]
    return np.column_stack([model.predict_bounded_log_odds(patients)[:, 0] for patients in (cohort.patients, early)])


def _compute_hospital_metrics(tested: TabularCohort, log_odds: Floats) -> Iterator[Metric]:
    """A pooled figure can hide a hospital at which the model fails."""
    hospitals, long, names = (
        encode_hospitals(tested),
        get_long_survival_labels(tested),
        tested.get_text_column("hospital"),
    )
    groups = [hospitals == number for number in np.argsort(-np.bincount(hospitals), kind="stable")[:FOLDS]]
    groups = [mask for mask in groups if min(long[mask].sum(), (~long[mask]).sum()) >= MIN_PATIENTS_PER_OUTCOME]
    if len(groups) < 2:
        return
    within = [
        ComparablePairs(ComparablePairs.from_values(long).higher & np.outer(mask, mask)).build_concordance_statistic(
            log_odds
        )
        for mask in groups
    ]
    yield bootstrap_metric(
        "Mean of the hospitals' AUCs", lambda rows: np.mean([auc(rows) for auc in within]).item(), len(long)
    )
    for mask in groups:
        name_suffix = f" at {names[mask][0]}"
        yield from ComparablePairs.from_values(long[mask]).compare_with_age(
            f"AUC{name_suffix}", log_odds[mask], -tested.ages[mask]
        )[:2]
        yield from CalibrationResult.from_log_odds(log_odds[mask], long[mask]).to_metrics(int(mask.sum()), name_suffix)
