"""Nested validation: settings and calibration are chosen inside each training fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.progress import ProgressTracker, track_silently
from gbm_cds.slide.arrays import Floats, Mask
from gbm_cds.slide.encoding.backbone import Backbone
from gbm_cds.slide.inference.aggregation import calibrate_scores
from gbm_cds.slide.inference.heads import ClassifierHead
from gbm_cds.training.evaluation.splitting import PatientSplit, split_patients
from gbm_cds.training.slide import platt
from gbm_cds.training.slide.cohort import SlideCase

INNER_FOLDS = 3


@dataclass(frozen=True)
class FittedSlideModel:
    head: ClassifierHead
    backbone: Backbone | None = None  # if it was fine-tuned

    def get_features(self, case: SlideCase) -> Floats:
        return self.backbone.encode_patches(case.patches) if self.backbone else case.patches[:, 0]

    def score_case(self, case: SlideCase) -> float:
        return self.head.score_bag(self.get_features(case))[0]


# Gives candidates, such as one for each penalty, always in the same order.
FitFunction = Callable[[Sequence[SlideCase]], Sequence[FittedSlideModel]]


@dataclass(frozen=True)
class SelectedSlideModel:
    """A model, and the held-out scores from which it is calibrated."""

    fitted: FittedSlideModel
    cases: list[SlideCase]
    scores: Floats


@dataclass(frozen=True)
class SlideValidation:
    final: SelectedSlideModel
    cases: list[SlideCase]  # those held out
    scores: Floats
    probabilities: Floats
    patch_logits: list[Floats]  # of each case, on the calibrated scale


def get_labels(cases: Sequence[SlideCase]) -> Mask:
    return np.array([case.label for case in cases])


def split_cases(cases: Sequence[SlideCase], fold_count: int, seed: int, *, stratified: bool = True) -> PatientSplit:
    hospitals, dates = ([str(case.facts.get(name, "")) for case in cases] for name in ("hospital", "diagnosis_date"))
    return split_patients(hospitals, dates, fold_count, seed, labels=get_labels(cases) if stratified else None)


def run_nested_validation(
    cases: Sequence[SlideCase],
    split: PatientSplit,
    fit: FitFunction,
    single_split: bool,
    seed: int,
    track: ProgressTracker = track_silently,
) -> SlideValidation:
    """With `single_split`, for a network that is slow to train, the scored model is also the final model."""
    held_out, scores, probabilities, patch_logits = [], [], [], []
    for train, test in track(split.folds, "Validating"):
        selected = _select_model([cases[row] for row in train], fit, single_split, seed)
        head, bags = selected.fitted.head, [selected.fitted.get_features(cases[row]) for row in test]
        calibration = platt.fit_calibration(selected.scores, get_labels(selected.cases))[0]
        held_out += [cases[row] for row in test]
        scores.append(np.array([head.score_bag(bag)[0] for bag in bags]))
        probabilities.append(calibrate_scores(scores[-1], calibration))
        patch_logits += [calibration.slope * head.compute_patch_logits(bag) for bag in bags]
    final = selected if single_split else _select_model(cases, fit, single_split, seed)
    return SlideValidation(final, held_out, np.concatenate(scores), np.concatenate(probabilities), patch_logits)


def _select_model(cases: Sequence[SlideCase], fit: FitFunction, single_split: bool, seed: int) -> SelectedSlideModel:
    held_out, parts = [], []
    for train, test in split_cases(cases, 1 if single_split else INNER_FOLDS, seed).folds:
        if len(set(get_labels(cases)[train])) < 2:
            raise InvalidInputError("Too few patients have one of the two outcomes to hold any out; add more.")
        candidates = fit([cases[row] for row in train])
        held_out += [cases[row] for row in test]
        parts.append([[candidate.score_case(cases[row]) for row in test] for candidate in candidates])
    scores = np.concatenate(parts, axis=1)
    best = int(np.argmin([platt.fit_calibration(row, get_labels(held_out))[1] for row in scores]))
    return SelectedSlideModel((candidates if single_split else fit(cases))[best], held_out, scores[best])
