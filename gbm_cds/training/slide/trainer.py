"""The steps common to all slide models: build the cohort, validate, apply the evidence rule, and write the card."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
import torch

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import FactValue
from gbm_cds.models.card import Evidence, Metric, ModelCard
from gbm_cds.models.weights import serialize_weights
from gbm_cds.slide.encoding.encoder import encode_reference_pattern, load_encoder
from gbm_cds.slide.encoding.hub import pin_encoder_version
from gbm_cds.slide.inference.aggregation import calibrate_scores, compute_logits
from gbm_cds.slide.inference.catalog import HEAD_FILE, TITLES, VOTE_CUT_OFF, HeadSettings
from gbm_cds.slide.recipe import SlideRecipe
from gbm_cds.slide.selection import SlideRules
from gbm_cds.spreadsheets.table import TableSource
from gbm_cds.training.evaluation.evidence import evaluate_evidence
from gbm_cds.training.evaluation.held_out import HeldOutPredictions
from gbm_cds.training.evaluation.splitting import PatientSplit
from gbm_cds.training.slide import card_text, metrics, platt
from gbm_cds.training.slide.attention_training import ATTENTION_SETTINGS, fit_attention
from gbm_cds.training.slide.cohort import SlideCase, build_slide_cohort
from gbm_cds.training.slide.fine_tuning import fine_tune_encoder, serialize_encoder
from gbm_cds.training.slide.patch_training import fit_patches
from gbm_cds.training.slide.sampling import REFUSED
from gbm_cds.training.slide.table import SlidePatient, read_patients
from gbm_cds.training.slide.validation import (
    FitFunction,
    SlideValidation,
    get_labels,
    run_nested_validation,
    split_cases,
)
from gbm_cds.training.slide.variance_components import (
    MIN_HOSPITAL_COUNT,
    estimate_laboratory_variance,
    estimate_pooled_variance,
)
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

MIN_LABEL_COUNT = 8  # patients


@dataclass(frozen=True)
class SlideTarget:
    name: str
    intended_patients: str
    requirement: str  # what a row must hold, for the refusal
    # None for a patient who is left out. With no function, each patch takes its label from the outline.
    label: Callable[[Mapping[str, FactValue]], bool | None] | None
    kind: Literal["vote", "attention"] = "vote"
    subgroups: Mapping[str, metrics.Subgroup] = field(default_factory=dict)
    limits: tuple[str, ...] = ()


def train_slides(target: SlideTarget, request: TrainingRequest) -> TrainedModel:
    labelled = label_patients(target, read_patients(request.table), request.table)
    recipe = pin_recipe(target.name, request)
    patching, fit = recipe.patching, _select_fit_function(target, recipe, request)
    cohort = build_slide_cohort(labelled, recipe, request)
    losses = f", after {cohort.slides[REFUSED]} slides failed the quality checks or the recipe's selection"
    labels = {(case.patient, case.label) for case in cohort.cases}
    _require_both_labels(target, request.table, labels, losses + card_text.describe_unstored(cohort))
    split = split_cases(cohort.cases, recipe.folds, request.seed)
    validated = run_nested_validation(cohort.cases, split, fit, recipe.folds == 1, request.seed, request.track)
    performance, evidence = _evaluate_model(target, cohort.cases, split, validated)

    final, head, backbone = validated.final, validated.final.fitted.head, validated.final.fitted.backbone
    encode = backbone.encode_patches if backbone else load_encoder(patching.encoder, patching.input_px)
    head.encoder_response.copy_(torch.from_numpy(encode_reference_pattern(encode)))
    hospitals = [str(case.facts.get("hospital", "")) for case in final.cases]
    groups = hospitals if len(set(hospitals)) >= MIN_HOSPITAL_COUNT else [case.patient for case in final.cases]
    calibration = platt.bootstrap_calibration(final.scores, get_labels(final.cases), groups, request.seed)
    external = cohort.external_cases
    external_probabilities = calibrate_scores(
        np.array([final.fitted.score_case(case) for case in external]), calibration
    )
    external_metrics = metrics.compute_external_metrics(external, external_probabilities)
    regions_note = card_text.REGIONS if cohort.slides["picture"] else ""
    laboratory_variance = estimate_laboratory_variance(
        [*validated.cases, *external], compute_logits(np.append(validated.probabilities, external_probabilities))
    )
    variances = {
        "patch_variance": estimate_pooled_variance(validated.patch_logits),
        "laboratory_variance": laboratory_variance,
    }
    settings = HeadSettings(
        kind=target.kind,
        patching=patching,
        selection=recipe.selection,
        fine_tuned=bool(backbone),
        calibration=calibration.model_copy(update=variances),
        note=" ".join([regions_note, *(f"{metric}." for metric in external_metrics)]).strip(),
    )
    card = ModelCard(
        name=target.name,
        title=TITLES[target.name],
        intended_patients=target.intended_patients,
        preprocessing=card_text.describe_preprocessing(cohort.recipe, target.kind),
        training_data=request.sources,
        validation=f"{split.description} {card_text.NESTED} {card_text.describe_counts(cohort)}",
        performance=(*performance, *external_metrics),
        evidence=evidence,
        limits=tuple(
            filter(None, (regions_note, *target.limits, card_text.describe_interval(laboratory_variance is not None)))
        ),
        settings=settings.model_dump(mode="json"),
    )
    files = serialize_encoder(backbone, patching) if backbone else {}
    return TrainedModel(
        card,
        files | {HEAD_FILE: serialize_weights(head, tuple(head.centre.shape))},
        HeldOutPredictions(card.title, validated.probabilities, get_labels(validated.cases)),
        {
            f"The model needs {target.requirement}.": len(read_patients(request.table)) - len(labelled),
            "No slide could be used.": len(labelled) - len({case.patient for case in (*cohort.cases, *external)}),
        },
    )


def label_patients(
    target: SlideTarget, patients: Sequence[SlidePatient], table: TableSource
) -> list[tuple[SlidePatient, bool | None]]:
    """Those whom the model can learn from, if they are enough."""
    if not target.label:
        return [(patient, None) for patient in patients]
    labelled = [(patient, target.label(patient.facts)) for patient in patients]
    labelled = [(patient, label) for patient, label in labelled if label is not None]
    _require_both_labels(target, table, {(patient.id, bool(label)) for patient, label in labelled})
    return labelled


def pin_recipe(finding: str, request: TrainingRequest) -> SlideRecipe:
    recipe = request.site.load_rules("slides", SlideRules).get_recipe(finding, request.recipe)
    patching = recipe.patching.model_copy(update={"encoder": pin_encoder_version(recipe.patching.encoder)})
    return recipe.model_copy(update={"patching": patching})


def _require_both_labels(
    target: SlideTarget, table: TableSource, labels: set[tuple[str, bool]], losses: str = ""
) -> None:
    counts = np.bincount([label for _, label in labels], minlength=2)
    if counts.min() < MIN_LABEL_COUNT:
        raise InvalidInputError(
            f"{target.name} needs {MIN_LABEL_COUNT} patients of each outcome, with {target.requirement}; "
            f"{table} has {counts[1]} with it and {counts[0]} without{losses}."
        )


def _select_fit_function(target: SlideTarget, recipe: SlideRecipe, request: TrainingRequest) -> FitFunction:
    if target.kind == "attention":
        if recipe.fine_tune:
            raise InvalidInputError(
                f"The recipe {recipe.name!r} fine-tunes its encoder, which an attention model can't."
            )
        return partial(fit_attention, steps=request.steps or ATTENTION_SETTINGS.steps, seed=request.seed)
    if not recipe.fine_tune:
        return fit_patches
    plan = recipe.fine_tune.model_copy(update={"steps": request.steps or recipe.fine_tune.steps})
    return partial(fine_tune_encoder, patching=recipe.patching, plan=plan, seed=request.seed, track=request.track)


def _evaluate_model(
    target: SlideTarget, cases: list[SlideCase], split: PatientSplit, validated: SlideValidation
) -> tuple[tuple[Metric, ...], Evidence]:
    held_out, probabilities, labels = validated.cases, validated.probabilities, get_labels(validated.cases)
    if len(set(labels)) < 2:
        raise InvalidInputError(
            "The held-out patients all have the same outcome; add patients, or give another --seed."
        )
    baseline_scores = {"colour": metrics.predict_baseline(cases, split, np.stack([case.colours for case in cases]))}
    ages = np.array([[case.facts.get("age", np.nan)] for case in cases], float)
    if target.label and np.isfinite(ages).mean() > 0.5:
        baseline_scores["age"] = metrics.predict_baseline(cases, split, ages)
    headline = metrics.compute_auc_metric("AUC" if target.label else "AUC by patch", held_out, probabilities)
    baselines = [
        metrics.compute_auc_metric(f"AUC of {name} alone", held_out, scores) for name, scores in baseline_scores.items()
    ]
    performance = [
        headline,
        *baselines,
        metrics.compute_auc_metric("AUC before calibration", held_out, validated.scores),
        *(metrics.compute_within_hospital_auc(held_out, probabilities) if target.label else ()),
        *metrics.compute_subgroup_metrics(held_out, probabilities, target.subgroups),
        metrics.compute_fraction_metric("Sensitivity at 50%", held_out, probabilities >= 0.5, labels),
        metrics.compute_fraction_metric("Specificity at 50%", held_out, probabilities < 0.5, ~labels),
    ]
    if target.kind == "vote" and target.label:
        is_correct = (validated.scores > VOTE_CUT_OFF) == labels
        performance.append(
            metrics.compute_fraction_metric(
                f"Accuracy of a vote above {VOTE_CUT_OFF}", held_out, is_correct, labels | True
            )
        )
    if target.kind == "attention" and "age" in baseline_scores:
        performance.append(
            metrics.compute_auc_metric("AUC fused with age", held_out, (probabilities + baseline_scores["age"]) / 2)
        )
    slope = platt.fit_calibration(probabilities, labels, min_slope=None)[0].slope
    best = max(baselines, key=lambda metric: metric.value)
    gap = float(probabilities.mean() - labels.mean())
    return tuple(performance), evaluate_evidence(headline, best, slope, gap, unseen=split.unseen)
