"""A segmenter's card, and the Dice that it needs in order to serve."""

from collections.abc import Sequence

import numpy as np

from gbm_cds.domain.mri import SMALL_VOLUME_ML, RegionName, VolumeError
from gbm_cds.models.card import DataSource, Evidence, Metric, ModelCard
from gbm_cds.mri.segmentation.segmenter import SegmenterSettings
from gbm_cds.training.mri.dataset import SegmentationSplit
from gbm_cds.training.mri.segmenter_scores import (
    BASELINE,
    DICE_NAMES,
    StudyScores,
    average_by_patient,
    summarise_scores,
)

MIN_DICE, MIN_TEST_PATIENTS = 0.80, 10
MIN_PART_DICE = 0.6


def build_segmenter_card(
    settings: SegmenterSettings,
    studies: Sequence[StudyScores],
    split: SegmentationSplit,
    sources: tuple[DataSource, ...],
) -> ModelCard:
    scores, whole = average_by_patient(studies), DICE_NAMES["whole"]
    names = sorted(scores, key=lambda name: ("simulated" in name, not name.startswith(whole), name.lower()))
    metrics = {name: summarise_scores(name, scores[name]) for name in names}
    has_real_cavities = DICE_NAMES["cavity"] in metrics
    return ModelCard(
        name="tumour_volume",
        title="Outline of a glioma on MRI: a 3D U2-Net",
        intended_patients="Adults with a diffuse glioma, before or after surgery and therapy.",
        preprocessing=f"Any of FLAIR, T1, T1 with contrast and T2, rigidly aligned on a {settings.spacing_mm:g} mm "
        "grid to the FLAIR or, without one, to the T1 with contrast. A second network finds the brain, inside which "
        "each sequence is scaled by its quartiles.",
        training_data=sources,
        validation=f"{_describe_split(split)} No threshold was fitted to held-out patients. An abstention counts as a "
        "Dice of 0. Figures marked simulated are of held-out patients' scans that were altered; the rest are of real "
        "scans.",
        performance=tuple(metrics.values()),
        evidence=_evaluate_evidence(metrics[whole], metrics[BASELINE]),
        limits=(
            "It outlines what looks like a glioma, and can't tell one from an infarct, a metastasis, gliosis or "
            "radiation necrosis.",
            *(
                ()
                if has_real_cavities
                else (
                    "No figure comes from a real scan after surgery or therapy: cavities, blood, enhancing dura and "
                    "radiation change were learnt, and scored, on simulations only. So the network's cavity is neither "
                    "drawn nor measured.",
                )
            ),
            "Not validated on children.",
            f"Enhancing lesions under {settings.min_nodule_ml:g} mL, other lesions under {settings.least_lesion_ml:g} "
            "mL, and faint ones, are not outlined.",
        ),
        settings=_add_measured_errors(settings, metrics, studies).model_dump(mode="json"),
    )


def estimate_volume_error(volumes_ml: Sequence[tuple[float, float]]) -> VolumeError:
    """Return root mean square errors of (measured, reference) pairs: relative where both are large, else absolute."""
    pairs = np.array(volumes_ml)
    large, small = pairs[pairs.min(axis=1) >= SMALL_VOLUME_ML], pairs[pairs[:, 0] < SMALL_VOLUME_ML]
    log_errors, absolute_errors = np.log(large[:, 0] / large[:, 1]), small[:, 0] - small[:, 1]
    log_error, absolute_ml = (
        np.sqrt(np.sum(errors**2) / max(len(errors), 1)) for errors in (log_errors, absolute_errors)
    )
    return VolumeError(log_error=log_error, absolute_ml=absolute_ml)


def _add_measured_errors(
    settings: SegmenterSettings, metrics: dict[str, Metric], studies: Sequence[StudyScores]
) -> SegmenterSettings:
    """A part of the tumour is reported only if it, too, scored well enough on real scans."""
    parts = {
        region: f"{metric}."
        for region, name in DICE_NAMES.items()
        if region != "whole"
        and (metric := metrics.get(name))
        and metric.value >= MIN_PART_DICE
        and metric.patients >= MIN_TEST_PATIENTS
    }
    pairs: dict[RegionName, list[tuple[float, float]]] = {}
    for region, measured_ml, reference_ml in (row for study in studies for row in study.volumes_ml):
        pairs.setdefault(region, []).append((measured_ml, reference_ml))
    errors = {region: estimate_volume_error(volumes_ml) for region, volumes_ml in pairs.items()}
    log_error = errors["whole"].log_error if "whole" in errors else 0
    return settings.model_copy(
        update={"part_performance": parts, "volume_errors": errors, "log_volume_error": log_error}
    )


def _describe_split(split: SegmentationSplit) -> str:
    training_count = len({study.patient for study in split.training})
    test_count = len({study.patient for fold in split.folds for study in fold})
    if len(split.folds) == 1:
        return f"Split by patient: {training_count} to fit the networks, and {test_count} to test."
    return (
        f"Cross-validation by patient, in {len(split.folds)} folds of {test_count} patients in all; {training_count} "
        "more were only trained on. Each patient was scored by networks that never saw them, and the networks that "
        "serve were then fitted the same way on everyone."
    )


def _evaluate_evidence(score: Metric, baseline: Metric) -> Evidence:
    requirement = (
        f"A segmenter needs a mean Dice of {MIN_DICE:.2f}, above the plain baseline's, "
        f"on {MIN_TEST_PATIENTS} or more unseen patients"
    )
    return Evidence(
        passed=score.patients >= MIN_TEST_PATIENTS and score.value >= max(MIN_DICE, baseline.value),
        reason=f"{requirement}. This one has {score.value:.3f} against {baseline.value:.3f}, on {score.patients}.",
    )
