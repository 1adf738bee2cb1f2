"""The check that tissue is like the gliomas of the table. Rows with a `glioma` of no are only scored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.models.card import Evidence, Metric, ModelCard
from gbm_cds.slide.inference.catalog import TISSUE_CHECK, TITLES
from gbm_cds.slide.inference.ood_detection import OOD_DETECTOR_FILE, OodDetector
from gbm_cds.slide.inference.screening import SCREENING_THRESHOLDS
from gbm_cds.slide.recipe import SCREENING
from gbm_cds.slide.selection import SlideRules
from gbm_cds.training.slide import card_text, metrics
from gbm_cds.training.slide.cohort import SlideCase, build_slide_cohort
from gbm_cds.training.slide.table import read_patients
from gbm_cds.training.slide.validation import get_labels, split_cases
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

# Of the patches of patients who were left out. Chosen tumour regions vary less than a slide's tissue does.
IN_DISTRIBUTION_PERCENTILE = 99
MIN_GLIOMAS, MIN_NON_GLIOMAS = 16, 5
# Refusing a glioma only withholds a number, while accepting another tissue gives an unfounded one.
MIN_ACCEPTED_FRACTION, MIN_REFUSED_FRACTION = 0.6, 0.8


def train(request: TrainingRequest) -> TrainedModel:
    recipe = request.site.load_rules("slides", SlideRules).get_recipe(TISSUE_CHECK, request.recipe)
    if recipe.patching != SCREENING or recipe.fine_tune:
        raise InvalidInputError(f"{TISSUE_CHECK} works on the default encoder at 2 µm a pixel; use the default recipe.")
    patients = [(patient, patient.facts.get("glioma") != "no") for patient in read_patients(request.table)]
    cohort = build_slide_cohort(patients, recipe, request)
    gliomas, external = ([case for case in cases if case.label] for cases in (cohort.cases, cohort.external_cases))
    non_gliomas = [case for case in (*cohort.cases, *cohort.external_cases) if not case.label]
    if len(gliomas) < MIN_GLIOMAS or len(non_gliomas) < MIN_NON_GLIOMAS:
        raise InvalidInputError(
            f"{TISSUE_CHECK} needs usable slides of {MIN_GLIOMAS} glioma patients, and of {MIN_NON_GLIOMAS} others "
            f"whose `glioma` is no; {request.table} has {len(gliomas)} and {len(non_gliomas)}."
        )
    split = split_cases(gliomas, recipe.folds + 1, request.seed, stratified=False)
    outlier_fractions = [
        fraction
        for train, test in request.track(split.folds, "Validating")
        for fraction in _compute_outlier_fractions(
            _fit_detector([gliomas[row] for row in train]), [gliomas[row] for row in test]
        )
    ]
    tested = [gliomas[row] for row in split.tested]
    hospitals = [str(case.facts.get("hospital", "")) for case in tested]
    final, cases = _fit_detector(gliomas), [*tested, *non_gliomas]
    accepted = (
        np.append(outlier_fractions, _compute_outlier_fractions(final, non_gliomas))
        <= SCREENING_THRESHOLDS.max_outlier_fraction
    )
    refusal = metrics.compute_fraction_metric("Other tissue refused", cases, ~accepted, ~get_labels(cases))
    acceptance = metrics.compute_fraction_metric("Glioma patients accepted", cases, accepted, get_labels(cases))
    largest = [
        metrics.compute_fraction_metric(
            f"Accepted from {name}", tested, accepted[: len(tested)], np.array(hospitals) == name
        )
        for name, _ in Counter(filter(None, hospitals)).most_common(3)
    ]
    if external:
        is_accepted = np.array(_compute_outlier_fractions(final, external)) <= SCREENING_THRESHOLDS.max_outlier_fraction
        name = f"Accepted of {metrics.describe_external_source(external)}"
        largest.insert(0, metrics.compute_fraction_metric(name, external, is_accepted, get_labels(external)))
    card = ModelCard(
        name=TISSUE_CHECK,
        title=TITLES[TISSUE_CHECK],
        intended_patients="Every slide, before any prediction is made from it.",
        preprocessing=card_text.describe_preprocessing(cohort.recipe, "the distance from the glioma patches"),
        training_data=request.sources,
        validation=f"{split.description} Other tissue "
        f"was never learnt from, and counts only if it passed the other checks. {card_text.describe_counts(cohort)}",
        performance=(refusal, acceptance, *largest),
        evidence=_evaluate_evidence(refusal, acceptance, split.unseen),
        limits=(
            "It is no diagnosis. Normal brain, and cellular tumours such as lymphoma or a metastasis, may pass.",
            "Its limits were chosen with the public samples of other organs, and half of GBMatch, at hand.",
            "If it refuses a laboratory's gliomas, that laboratory should train and score the slide models itself.",
        ),
    )
    return TrainedModel(card, {OOD_DETECTOR_FILE: final.serialize_parameters()})


def _fit_detector(cases: Sequence[SlideCase]) -> OodDetector:
    def stack_features(subset: Sequence[SlideCase]) -> np.ndarray:
        return np.concatenate([case.patches.reshape(-1, case.patches.shape[-1]) for case in subset])

    halves = cases[::2], cases[1::2]
    distances, peaks = [], []
    for seen, unseen in (halves, halves[::-1]):
        detector = OodDetector.from_features(stack_features(seen))
        features = np.concatenate([case.patches[:, 0] for case in unseen])
        distances.append(detector.compute_distances(features))
        peaks.append(detector.compute_peak_deviations(features))
    limit, peak_limit = (
        np.percentile(np.concatenate(values), [IN_DISTRIBUTION_PERCENTILE]) for values in (distances, peaks)
    )
    return replace(OodDetector.from_features(stack_features(cases)), limit=limit, peak_limit=peak_limit)


def _compute_outlier_fractions(detector: OodDetector, cases: Sequence[SlideCase]) -> list[float]:
    return [float(detector.flag_outliers(case.patches[:, 0]).mean()) for case in cases]


def _evaluate_evidence(refusal: Metric, acceptance: Metric, unseen: bool) -> Evidence:
    summary = (
        f"It refused {refusal.value:.0%} of other tissue ({MIN_REFUSED_FRACTION:.0%} is needed), and accepted "
        f"{acceptance.value:.0%} of glioma patients that it never saw ({MIN_ACCEPTED_FRACTION:.0%} is needed)."
    )
    passed = refusal.value >= MIN_REFUSED_FRACTION and acceptance.value >= MIN_ACCEPTED_FRACTION
    return Evidence(passed=passed, reason=summary if unseen else f"{summary} They were not other hospitals' patients.")
