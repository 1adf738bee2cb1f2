"""Methods A and B on the slides of one study."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.formatting import format_quantity
from gbm_cds.domain.progress import ProgressTracker, track_silently
from gbm_cds.domain.slide import Slide, SlideMeasurement, SlidePrediction, SlideResult, SlideTask
from gbm_cds.models.registry import ModelRegistry, ModelVersion
from gbm_cds.slide.arrays import Floats, Integers
from gbm_cds.slide.encoding.slide_reader import CachedSlideReader
from gbm_cds.slide.inference import aggregation
from gbm_cds.slide.inference.catalog import PREDICTED_FINDINGS, TISSUE_CHECK, TUMOUR_FILTER, list_slide_models
from gbm_cds.slide.inference.ood_detection import load_ood_detector
from gbm_cds.slide.inference.predictor import SlidePredictor, load_predictor
from gbm_cds.slide.inference.screening import SlideScreening
from gbm_cds.slide.io.pixel_spacing import is_resolution_sufficient
from gbm_cds.slide.recipe import SCREENING
from gbm_cds.slide.visualization.heatmap import render_slide_map, save_image

DECIMAL_DIGITS = 3
DISAGREEMENT_THRESHOLD = 0.2  # between slides on opposite sides of one half
SMALL_SAMPLE_MM2 = 2
UNINFORMATIVE_MODEL_NOTE = (
    "The model could not tell unseen patients apart, so this is only the rate in its training cohort."
)

# By model checksum: the features of its selected patches, or the reason that there are none.
FeaturesByModel = dict[str, Floats | str]


@dataclass(frozen=True)
class _LoadedSlideModels:
    tissue_check: ModelVersion
    tumour_filter: SlidePredictor | None
    predictors: Sequence[SlidePredictor]


def measure_slides(
    task: SlideTask,
    registry: ModelRegistry,
    output_directory: Path,
    track: ProgressTracker = track_silently,
    features_directory: Path | None = None,
) -> SlideMeasurement:
    """Measure the slides of task, and write heatmaps and galleries to output_directory.

    Features are cached in features_directory for training and reuse.
    """
    models = list_slide_models(registry, include_shadow=True)
    models_by_name = {model.card.name: model for model in models}
    loaded_models = _LoadedSlideModels(
        models_by_name[TISSUE_CHECK],
        load_predictor(models_by_name[TUMOUR_FILTER]) if TUMOUR_FILTER in models_by_name else None,
        [load_predictor(model) for model in models if model.card.name in PREDICTED_FINDINGS],
    )
    slides = {slide.digests: slide for slide in task.slides}.values()
    measured = [
        _measure_slide(slide, loaded_models, output_directory / f"{index}", features_directory, track)
        for index, slide in enumerate(slides, 1)
    ]
    results = tuple(result for result, _ in measured)
    usable = {index: model_features for index, (result, model_features) in enumerate(measured) if not result.abstained}
    refusals = [f"Slide {result.slide.name} was not used. {result.abstained}" for result in results if result.abstained]
    predictions = (
        tuple(_predict_pooled(predictor, results, usable) for predictor in loaded_models.predictors) if usable else ()
    )
    return SlideMeasurement(
        fingerprint=_compute_fingerprint(results, predictions, output_directory),
        abstained=None if usable else " ".join(refusals),
        slides=results,
        predictions=predictions,
        notes=(*task.notes, *(refusals if usable else ()), *_list_sample_notes([results[index] for index in usable])),
    )


def _measure_slide(
    slide: Slide, loaded_models: _LoadedSlideModels, stem: Path, features_directory: Path | None, track: ProgressTracker
) -> tuple[SlideResult, FeaturesByModel]:
    with CachedSlideReader(slide, features_directory) as slide_reader:
        result = SlideResult(slide=slide, downsample=slide_reader.grid.downsample)
        try:
            overview_fields = {
                "thumbnail": save_image(Image.fromarray(slide_reader.thumbnail), stem, "thumbnail"),
                "tissue_mask": save_image(Image.fromarray(slide_reader.tissue).convert("L"), stem, "tissue"),
                "tissue_mm2": round(slide_reader.grid.compute_area_mm2(slide_reader.tissue), DECIMAL_DIGITS),
            }
            result = result.model_copy(update=overview_fields)
            screening = _screen_slide(slide_reader, loaded_models, track)
            screening.check_quality()
        except Abstention as reason:
            return result.model_copy(update={"abstained": str(reason)}), {}
        model_features: FeaturesByModel = {}
        maps = []
        for predictor in loaded_models.predictors:
            identity = predictor.identity
            try:
                corners, patches = _select_patches(screening, predictor)
            except Abstention as reason:
                model_features[identity.checksum] = str(reason)
                continue
            model_features[identity.checksum] = patches
            score, values = predictor.head.score_bag(patches)
            name = stem.with_name(f"{stem.name}-{identity.name}-{identity.version}")
            maps.append(
                render_slide_map(
                    slide_reader, predictor, _create_prediction(predictor, score, patches), corners, values, name
                )
            )
        tumour = screening.get_mask("tumour") & slide_reader.tissue
        tumour_fields = {
            "tumour_mask": save_image(Image.fromarray(tumour).convert("L"), stem, "tumour"),
            "tumour_from": screening.source,
            "tumour_mm2": round(slide_reader.grid.compute_area_mm2(tumour), DECIMAL_DIGITS),
            "removed": screening.compute_removed_fractions(),
            "maps": tuple(maps),
        }
        return result.model_copy(update=tumour_fields), model_features


def _screen_slide(
    slide_reader: CachedSlideReader, loaded_models: _LoadedSlideModels, track: ProgressTracker
) -> SlideScreening:
    def has_required_resolution(predictor: SlidePredictor) -> bool:
        return is_resolution_sufficient(slide_reader.slide.microns_per_pixel, predictor.patching.microns_per_pixel)

    tumour_filter = (
        loaded_models.tumour_filter
        if loaded_models.tumour_filter and has_required_resolution(loaded_models.tumour_filter)
        else None
    )
    patchings = [
        predictor.patching
        for predictor in (tumour_filter, *loaded_models.predictors)
        if predictor and has_required_resolution(predictor)
    ]
    bags = slide_reader.load_bags([SCREENING, *patchings], track)
    slide_reader.save_record()
    return SlideScreening(
        slide_reader, bags, load_ood_detector(loaded_models.tissue_check).flag_outliers, tumour_filter
    )


def _select_patches(screening: SlideScreening, predictor: SlidePredictor) -> tuple[Integers, Floats]:
    if predictor.patching not in screening.bags:
        raise Abstention(f"Its model needs a scan at {predictor.patching.microns_per_pixel:g} µm a pixel or finer.")
    bag, selected = (
        screening.bags[predictor.patching],
        screening.select_patches(predictor.patching, predictor.settings.selection),
    )
    if not selected.any():
        raise Abstention("No patch of tumour is left for its model.")
    return (bag.coords, bag.features) if selected.all() else (bag.coords[selected], bag.features[selected])


def _create_prediction(
    predictor: SlidePredictor, score: float, patches: Floats, notes: Sequence[str] = ()
) -> SlidePrediction:
    calibration = predictor.settings.calibration
    estimates = (
        float(aggregation.calibrate_scores(score, calibration)),
        *aggregation.compute_confidence_interval(score, predictor.head.compute_patch_logits(patches), calibration),
    )
    # Rounding must not make a certainty.
    probability, low, high = (
        np.clip(estimates, 10**-DECIMAL_DIGITS, 1 - 10**-DECIMAL_DIGITS).round(DECIMAL_DIGITS).tolist()
    )
    uninformative_note = UNINFORMATIVE_MODEL_NOTE if calibration.slope <= aggregation.MIN_SLOPE else ""
    return SlidePrediction(
        finding=predictor.identity.name,
        model=predictor.identity,
        probability=probability,
        interval=(low, high),
        score=round(score, DECIMAL_DIGITS),
        patches=len(patches),
        covers_laboratories=calibration.laboratory_variance is not None,
        notes=tuple(filter(None, (uninformative_note, predictor.settings.note, *notes))),
    )


def _predict_pooled(
    predictor: SlidePredictor, results: Sequence[SlideResult], usable: Mapping[int, FeaturesByModel]
) -> SlidePrediction:
    """Predict from all slides' patches as one bag, as in training, so each slide is weighted by its tumour area."""
    identity = predictor.identity
    model_features = [features[identity.checksum] for features in usable.values()]
    bags = [features for features in model_features if not isinstance(features, str)]
    if not bags:
        return SlidePrediction(finding=identity.name, model=identity, abstained=str(model_features[0]))
    patches = bags[0] if len(bags) == 1 else np.concatenate(bags)
    per_slide = [
        (result.slide.name, slide_map.prediction.probability or 0)
        for result in results
        for slide_map in result.maps
        if slide_map.prediction.model == identity
    ]
    notes = []
    if len(per_slide) > 1:
        low, high = min(value for _, value in per_slide), max(value for _, value in per_slide)
        prefix = (
            "The slides disagree" if low < 0.5 < high and high - low >= DISAGREEMENT_THRESHOLD else "Slide by slide"
        )
        notes.append(
            f"{prefix}: {'; '.join(f'{name} ' + format_quantity(value, 'probability') for name, value in per_slide)}."
        )
    return _create_prediction(predictor, predictor.head.score_bag(patches)[0], patches, notes)


def _list_sample_notes(used_slides: Sequence[SlideResult]) -> list[str]:
    notes, area_mm2 = [], sum(result.tumour_mm2 for result in used_slides)
    if len(used_slides) > 1:
        notes.append(
            f"{len(used_slides)} slides were pooled as one tumour, each weighing as much as its area of tumour."
        )
    if used_slides and area_mm2 < SMALL_SAMPLE_MM2:
        notes.append(f"Only {area_mm2:.2f} mm² of tumour was analysed, which may not represent the whole.")
    if any(result.tumour_from == "cellular" for result in used_slides):
        notes.append("Tumour was taken to be the most cellular tissue; that rule can't tell normal brain from glioma.")
    return notes


def _compute_fingerprint(
    results: Sequence[SlideResult], predictions: Sequence[SlidePrediction], output_directory: Path
) -> str:
    digest = hashlib.sha256()
    for result in results:
        digest.update(repr((result.slide.instance_uids or result.slide.digests, result.abstained)).encode())
        if result.tumour_mask:
            with Image.open(output_directory / result.tumour_mask) as mask:
                digest.update(mask.tobytes())
    digest.update(
        repr(
            [(prediction.finding, prediction.probability) for prediction in predictions if prediction.model.in_service]
        ).encode()
    )
    return digest.hexdigest()[:32]
