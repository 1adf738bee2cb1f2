"""Scoring a segmenter on held-out studies, by the path that the service takes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from zlib import crc32

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, stats

from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.mri import REGION_LABELS, RegionName, select_region_sequence
from gbm_cds.domain.sequences import SEQUENCE_TITLES, SEQUENCES, SequenceName
from gbm_cds.models.card import Metric
from gbm_cds.mri.preprocessing.channels import FLAIR
from gbm_cds.mri.preprocessing.resampling import Mask, get_voxel_volume_ml
from gbm_cds.mri.preprocessing.study import PreprocessedStudy, Scans, preprocess_study
from gbm_cds.mri.segmentation.segmenter import Segmenter
from gbm_cds.mri.segmentation.tumour import segment_tumour
from gbm_cds.training.evaluation.intervals import bootstrap_interval
from gbm_cds.training.mri import lesion_simulation
from gbm_cds.training.mri.challenge_scans import SimulatedStudy, acquire_study, plant_nodule
from gbm_cds.training.mri.crops import CropSampler
from gbm_cds.training.mri.dataset import SegmentedStudy
from gbm_cds.training.mri.metrics import compute_dice, compute_lesion_wise_dice
from gbm_cds.training.mri.random_source import RandomSource
from gbm_cds.training.mri.training_loop import select_device
from gbm_cds.training.mri.training_volumes import DEPTH_CHANNEL, DEPTH_OFFSET_MM, SIZE, SPACING_MM, TrainingVolume

DICE_NAMES: dict[RegionName, str] = {
    "whole": "Whole-tumour Dice",
    "core": "Core Dice",
    "enhancing": "Enhancing Dice",
    "oedema": "Oedema Dice",
    "cavity": "Cavity Dice",
}
MAIN_REGIONS: tuple[RegionName, ...] = ("whole", "core", "enhancing")
BASELINE = "Dice of the plain baseline, the largest bright region of the FLAIR"
BASELINE_THRESHOLDS, BASELINE_TUNING_COUNT = (0.75, 1.0, 1.25, 1.5, 2.0), 30
ABSTAINED = "Share of studies abstained on"
CONTROL_CLEAN = "Share of heads without glioma that get no tumour"
CONTROL_ANSWERED = "Share of heads without glioma that get an answer"
UNENHANCING = "Share of unenhancing tumours that get under 0.5 mL of enhancement"
UNENHANCING_SIMULATED = f"{UNENHANCING}, simulated"
NODULE_THIN = "Share of planted 10 mm nodules found, simulated 1.5 mm slices and skull"
NODULE_THICK = "Share of planted 10 mm nodules found, simulated 6.5 mm slices and skull"
PROPORTIONS = (
    ABSTAINED,
    CONTROL_CLEAN,
    CONTROL_ANSWERED,
    UNENHANCING,
    UNENHANCING_SIMULATED,
    NODULE_THIN,
    NODULE_THICK,
)
MAX_FALSE_ENHANCING_ML = 0.5
MIN_NODULE_OVERLAP = 0.25

Scores = dict[str, list[float]]


@dataclass(frozen=True)
class StudyScores:
    patient: str
    values: dict[str, float] = field(default_factory=dict)
    volumes_ml: list[tuple[RegionName, float, float]] = field(default_factory=list)  # measured, then reference


@dataclass(frozen=True)
class RegionMasks:
    """What a report would measure: a region that is abstained on has no mask."""

    masks: dict[RegionName, Mask]
    has_tumour_label: bool

    def compute_dice(self, region: RegionName, reference: Mask) -> float:
        return compute_dice(self.masks[region], reference) if region in self.masks else 0.0


def tune_baseline_threshold(volumes: Sequence[TrainingVolume]) -> float:
    sample = volumes[:: max(len(volumes) // BASELINE_TUNING_COUNT, 1)]
    return max(BASELINE_THRESHOLDS, key=lambda threshold: sum(_score_baseline(each, threshold) for each in sample))


def score_study(
    study: SegmentedStudy,
    volume: TrainingVolume,
    skulls: Sequence[TrainingVolume],
    segmenter: Segmenter,
    baseline_threshold: float,
) -> StudyScores:
    """Score `study`, whose training volume is `volume`. `skulls` are held-out heads that lend theirs to it."""
    scans, scores = study.read_scans(), StudyScores(study.patient)
    flair = scans["flair"]
    references = _add_oedema(
        {
            name: sitk.GetArrayFromImage(sitk.Resample(mask, flair, interpolator=sitk.sitkNearestNeighbor)) > 0
            for name, mask in study.read_region_masks().items()
        }
    )
    preprocessed = _try_preprocessing(scans, segmenter)
    predicted = _predict_masks(preprocessed, segmenter, flair)
    if not any(mask.any() for mask in references.values()):
        scores.values[CONTROL_CLEAN] = not predicted.has_tumour_label
        scores.values[CONTROL_ANSWERED] = "whole" in predicted.masks
        return scores
    regions = [region for region in DICE_NAMES if region in references and (region == "whole" or "t1c" in scans)]
    for region in regions:
        scores.values[DICE_NAMES[region]] = predicted.compute_dice(region, references[region])
    _record_volumes(scores, predicted, {region: references[region] for region in regions}, flair)
    scores.values[BASELINE] = _score_baseline(volume, baseline_threshold)
    scores.values[ABSTAINED] = "whole" not in predicted.masks
    if study.cohort:
        scores.values.update(
            {f"{name}, {study.cohort}": scores.values[name] for name in (DICE_NAMES["whole"], BASELINE)}
        )
    if "enhancing" not in regions:
        return scores
    for region in MAIN_REGIONS:
        mask = predicted.masks.get(region)
        value = 0.0 if mask is None else compute_lesion_wise_dice(mask, references[region], flair.GetSpacing())
        scores.values[f"{DICE_NAMES[region]}, lesion-wise"] = value
    if not references["enhancing"].any():
        scores.values[UNENHANCING] = _is_unenhancing(predicted, flair)
    if preprocessed and len(preprocessed.aligned) == len(SEQUENCES):
        scores.values.update(_score_sequence_subsets(preprocessed, scans, segmenter, references))
    _score_simulations(scores, CropSampler([volume, *skulls], select_device()), segmenter)
    return scores


def average_by_patient(studies: Iterable[StudyScores]) -> Scores:
    """Return one value for each patient, so that a patient with several studies counts once."""
    by_patient: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for study in studies:
        for name, value in study.values.items():
            by_patient[name][study.patient].append(value)
    return {name: [float(np.mean(own)) for own in patients.values()] for name, patients in by_patient.items()}


def summarise_scores(name: str, values: Sequence[float]) -> Metric:
    scores = np.array(values)
    if name in PROPORTIONS:  # resampling gives a proportion of 0 or 1 no interval at all
        interval = tuple(stats.binomtest(round(scores.sum()), len(scores)).proportion_ci(method="wilson"))
    else:
        interval = bootstrap_interval(lambda rows: float(scores[rows].mean()), len(scores))
    return Metric(name=name, value=scores.mean(), interval=interval, patients=len(scores))


def _score_sequence_subsets(
    study: PreprocessedStudy, scans: Scans, segmenter: Segmenter, references: Mapping[str, Mask]
) -> Iterator[tuple[str, float]]:
    subsets = {f"without {SEQUENCE_TITLES[name]}": set(SEQUENCES) - {name} for name in SEQUENCES}
    subsets |= {f"from {SEQUENCE_TITLES[name]} alone": {name} for name in segmenter.settings.reference_sequences}
    for description, names in subsets.items():
        if "flair" in names:
            reduced: PreprocessedStudy | None = replace(study, aligned={name: study.aligned[name] for name in names})
        else:
            reduced = _try_preprocessing({name: scans[name] for name in SEQUENCES if name in names}, segmenter)
        predicted = _predict_masks(reduced, segmenter, scans["flair"])
        needs: dict[RegionName, SequenceName] = {"whole": "flair", "enhancing": "t1c"}
        for region in (region for region, name in needs.items() if name in names):
            yield f"{DICE_NAMES[region]} {description}", predicted.compute_dice(region, references[region])


def _score_simulations(scores: StudyScores, sampler: CropSampler, segmenter: Segmenter) -> None:
    source = RandomSource([crc32(scores.patient.encode())], sampler.device, max(SIZE), SPACING_MM)
    head = sampler.sample_head(source, 0)

    def predict_simulated(study: SimulatedStudy) -> RegionMasks:
        return _predict_masks(_try_preprocessing(study.scans, segmenter), segmenter, study.scans["flair"])

    predicted = predict_simulated(study := acquire_study(head, thick=True))
    for region in MAIN_REGIONS:
        name = f"{DICE_NAMES[region]}, simulated 6.5 mm slices and skull"
        scores.values[name] = predicted.compute_dice(region, study.masks[region])
    references = _add_oedema(study.masks)
    _record_volumes(scores, predicted, {r: references[r] for r in DICE_NAMES if r != "cavity"}, study.scans["flair"])

    lesion_simulation.simulate_resection(resected := deepcopy(head), source)
    predicted = predict_simulated(study := acquire_study(resected, thick=True))
    for region in (region for region in DICE_NAMES if region in ("whole", "enhancing", "cavity")):
        name = f"{DICE_NAMES[region]}, simulated resection, 6.5 mm slices and skull"
        scores.values[name] = predicted.compute_dice(region, study.masks[region])

    lesion_simulation.remove_enhancement(unenhancing := deepcopy(head))
    predicted = predict_simulated(study := acquire_study(unenhancing, thick=True))
    scores.values[UNENHANCING_SIMULATED] = _is_unenhancing(predicted, study.scans["flair"])

    if (nodule := plant_nodule(head, source.rng)) is not None:
        for name, thick in ((NODULE_THIN, False), (NODULE_THICK, True)):
            enhancing = predict_simulated(study := acquire_study(head, thick=thick, nodule=nodule)).masks.get(
                "enhancing"
            )
            scores.values[name] = enhancing is not None and bool(
                enhancing[study.masks["nodule"]].mean() >= MIN_NODULE_OVERLAP
            )


def _try_preprocessing(scans: Scans, segmenter: Segmenter) -> PreprocessedStudy | None:
    try:
        return preprocess_study(scans, segmenter)
    except Abstention:
        return None


def _predict_masks(study: PreprocessedStudy | None, segmenter: Segmenter, grid: sitk.Image) -> RegionMasks:
    """Take each region from the labels that a report measures it on, resampled to `grid`."""
    if study is None:
        return RegionMasks({}, False)
    segmentation = segment_tumour(study, segmenter)
    labels = {
        name: sitk.GetArrayFromImage(sitk.Resample(image, grid, interpolator=sitk.sitkNearestNeighbor))
        for name, image in segmentation.labels.items()
    }
    masks = {
        region: np.isin(labels[select_region_sequence(region, labels)], REGION_LABELS[region]) for region in DICE_NAMES
    }
    measured = {region: mask for region, mask in masks.items() if region not in segmentation.region_abstentions}
    return RegionMasks(measured, bool(masks["whole"].any()))


def _add_oedema(masks: dict[str, Mask]) -> dict[str, Mask]:
    return masks | {"oedema": masks["whole"] & ~masks["core"]} if "core" in masks else masks


def _record_volumes(
    scores: StudyScores, predicted: RegionMasks, references: Mapping[RegionName, Mask], grid: sitk.Image
) -> None:
    voxel_ml = get_voxel_volume_ml(grid)
    scores.volumes_ml.extend(
        (region, float(predicted.masks[region].sum() * voxel_ml), float(reference.sum() * voxel_ml))
        for region, reference in references.items()
        if region in predicted.masks
    )


def _is_unenhancing(predicted: RegionMasks, grid: sitk.Image) -> bool:
    mask = predicted.masks.get("enhancing")
    return mask is not None and bool(mask.sum() * get_voxel_volume_ml(grid) < MAX_FALSE_ENHANCING_ML)


def _score_baseline(volume: TrainingVolume, threshold: float) -> float:
    """The baseline is given the reference brain mask, which is in its favour."""
    flair, depth, whole = volume.voxels[[FLAIR, DEPTH_CHANNEL, DEPTH_CHANNEL + 1]].astype(np.float32)
    bright = ((flair - 1) / volume.spreads[FLAIR] > threshold) & (depth > DEPTH_OFFSET_MM)
    components, _ = ndimage.label(ndimage.binary_opening(bright))
    return compute_dice(components == 1 + np.bincount(components.ravel(), minlength=2)[1:].argmax(), whole > 0.5)
