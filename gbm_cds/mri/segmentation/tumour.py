"""From a preprocessed study to its regions' labels: the path that service and evaluation share."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from gbm_cds.domain.mri import ABNORMAL, CAVITY, CORE, ENHANCING, RegionName
from gbm_cds.domain.sequences import SEQUENCE_TITLES, SequenceName
from gbm_cds.mri.preprocessing.channels import OUTPUTS, compute_median_and_spread
from gbm_cds.mri.preprocessing.resampling import (
    Mask,
    Voxels,
    compute_bounding_box,
    create_image_on_grid,
    get_voxel_volume_ml,
)
from gbm_cds.mri.preprocessing.study import PreprocessedStudy
from gbm_cds.mri.segmentation import quality
from gbm_cds.mri.segmentation.edge_refinement import refine_region
from gbm_cds.mri.segmentation.inference import predict_probabilities
from gbm_cds.mri.segmentation.segmenter import Segmenter, SegmenterSettings
from gbm_cds.mri.segmentation.u2net import U2Net

# The second, mirrored pass covers only what the first found, with this much context.
CANDIDATE_PROBABILITY, CONTEXT_VOXELS = 0.3, 14
MIN_ENHANCING_SPECK_ML = 0.03
MIN_CAVITY_ML, MIN_CAVITY_CONFIDENCE = 1.0, 0.8

NO_FLAIR = "The study has no usable FLAIR."
UNSURE_OF_PRESENCE = "The network is unsure whether there is {}. Please review the images."
UNSURE_OF_BORDERS = "The network is too unsure of the abnormality's borders. Please review the images."
TRUNCATED = "{} runs beyond the edge of the {}, so its size can't be measured."


@dataclass(frozen=True)
class TumourSegmentation:
    labels: dict[SequenceName, sitk.Image]  # on the voxels of the reference, then of the T1 with contrast
    uncertain_ml: float  # tissue that is not labelled, yet is too likely or too large to ignore
    region_abstentions: dict[RegionName, str]


def segment_tumour(study: PreprocessedStudy, segmenter: Segmenter, *, with_cavity: bool = True) -> TumourSegmentation:
    settings, voxel_ml = segmenter.settings, get_voxel_volume_ml(study.grid)
    whole, core, enhancing, cavity = predict_region_probabilities(study, segmenter.tumour)
    if "t1c" not in study.aligned:
        core[:] = enhancing[:] = 0
    if "flair" not in study.aligned:
        whole[:] = 0
    if not with_cavity:
        cavity[:] = 0
    core = np.maximum(core, enhancing)
    whole = np.maximum(whole, core)
    # The cavity output also responds to cysts and necrosis, so it never overrules the tumour outputs.
    is_cavity = _select_components(
        cavity * (whole <= settings.threshold), voxel_ml, MIN_CAVITY_ML, MIN_CAVITY_CONFIDENCE
    )

    lesions, uncertain_ml = select_confident_lesions(whole, voxel_ml, settings)
    if (
        nodules := _select_components(enhancing, voxel_ml, settings.min_nodule_ml, settings.min_nodule_confidence)
    ).any():
        components, _ = ndimage.label(whole > min(settings.threshold, 0.5))
        lesions |= np.isin(components, np.unique(components[nodules]))
        uncertain_ml = select_confident_lesions(whole * ~lesions, voxel_ml, settings)[1]
    is_enhancing = lesions & _select_components(enhancing, voxel_ml, MIN_ENHANCING_SPECK_ML, 0)

    abstentions: dict[RegionName, str] = {}
    if reason := _find_whole_abstention(study, lesions, whole, uncertain_ml):
        abstentions |= {"whole": reason, "oedema": reason}
    if reason := _find_core_abstention(study, lesions & (core > 0.5), enhancing * ~lesions, settings):
        abstentions |= {"enhancing": reason, "core": reason, "oedema": abstentions.get("oedema", reason)}
    maps = {
        ABNORMAL: _suppress_outside(whole, lesions, settings.threshold),
        CORE: core,
        ENHANCING: _suppress_outside(enhancing, is_enhancing, 0.5),
        CAVITY: _suppress_outside(cavity, is_cavity, 0.5),
    }
    names = [name for name in (study.reference, "t1c") if name in study.aligned]
    labels = {name: _create_labels(maps, lesions | is_cavity, study, name, settings) for name in names}
    return TumourSegmentation(labels, uncertain_ml, abstentions)


def predict_region_probabilities(study: PreprocessedStudy, network: U2Net) -> Voxels:
    """Return the probability of each of `OUTPUTS` on the study's grid; 0 for an output that `network` lacks."""
    inputs = study.build_network_input()[: network.architecture.inputs]
    inside = predict_probabilities(network, inputs)
    if (candidates := inside.max(axis=0) > CANDIDATE_PROBABILITY).any():
        box = (slice(None), *compute_bounding_box(candidates, CONTEXT_VOXELS))
        inside[box] = (inside[box] + predict_probabilities(network, inputs[box], mirrored=True)) / 2
    maps = np.zeros((len(OUTPUTS), *study.brain.shape), np.float32)
    maps[: len(inside), *study.bounding_box] = inside * study.brain[study.bounding_box]
    return maps


def select_confident_lesions(probability: Voxels, voxel_ml: float, settings: SegmenterSettings) -> tuple[Mask, float]:
    """Return the lesions to label, and the mL of components that are not labelled but deserve a note."""
    components, sizes_ml, confidences = _measure_components(probability, settings.threshold, voxel_ml)
    likely = (sizes_ml >= settings.least_lesion_ml) & (confidences >= settings.least_confidence)
    confident = likely & ((sizes_ml >= settings.small_lesion_ml) | (confidences >= settings.least_small_confidence))
    uncertain = ~confident & (likely | (sizes_ml >= settings.large_lesion_ml))
    return confident[components], float(sizes_ml[uncertain].sum())


def _measure_components(
    probability: Voxels, threshold: float, voxel_ml: float
) -> tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.float64]]:
    """Return the components above `threshold`, and by component its mL and its mean probability where above 0.5."""
    components, count = ndimage.label(foreground := probability > threshold)
    numbers, values = components[foreground], probability[foreground]
    middle = values > 0.5
    sums, counts = (np.bincount(numbers[middle], weights, count + 1) for weights in (values[middle], None))
    return components, np.bincount(numbers, minlength=count + 1) * voxel_ml, sums / counts.clip(1)


def _select_components(probability: Voxels, voxel_ml: float, min_ml: float, min_confidence: float) -> Mask:
    components, sizes_ml, confidences = _measure_components(probability, 0.5, voxel_ml)
    selected: Mask = ((sizes_ml >= min_ml) & (confidences >= min_confidence))[components]
    return selected


def _suppress_outside(probability: Voxels, selected: Mask, threshold: float) -> Voxels:
    """Zero the components that are not `selected`, keeping the slope around the others for interpolation."""
    suppressed: Voxels = probability * (selected | (probability <= threshold))
    return suppressed


def _find_whole_abstention(study: PreprocessedStudy, lesions: Mask, whole: Voxels, uncertain_ml: float) -> str | None:
    if "flair" not in study.aligned:
        return NO_FLAIR
    if not lesions.any():
        faint_ml = np.count_nonzero(whole > quality.UNCERTAIN_PROBABILITY) * get_voxel_volume_ml(study.grid)
        return (
            UNSURE_OF_PRESENCE.format("an abnormality") if uncertain_ml or faint_ml > quality.MAX_UNCERTAIN_ML else None
        )
    if quality.compute_truncated_fraction(lesions) > quality.MAX_LESION_TRUNCATED_FRACTION:
        return TRUNCATED.format("An abnormality", SEQUENCE_TITLES["flair"])
    return UNSURE_OF_BORDERS if quality.compute_certainty(lesions, whole) < quality.MIN_CERTAINTY else None


def _find_core_abstention(
    study: PreprocessedStudy, core: Mask, unlabelled_enhancing: Voxels, settings: SegmenterSettings
) -> str | None:
    if "t1c" not in study.aligned:
        return None
    if not core.any():
        doubtful = _select_components(
            unlabelled_enhancing, get_voxel_volume_ml(study.grid), settings.least_lesion_ml, 0
        )
        return UNSURE_OF_PRESENCE.format("enhancing tumour") if doubtful.any() else None
    if quality.compute_truncated_fraction(core) > quality.MAX_LESION_TRUNCATED_FRACTION:
        return TRUNCATED.format("The tumour's core", SEQUENCE_TITLES[study.reference])
    scanned = sitk.Resample(study.scans["t1c"] > -np.inf, study.grid, interpolator=sitk.sitkNearestNeighbor)
    if quality.is_at_edge(core, study.brain & (sitk.GetArrayViewFromImage(scanned) == 0)):
        return TRUNCATED.format("The tumour's core", SEQUENCE_TITLES["t1c"])
    return None


def _create_labels(
    maps: dict[int, Voxels], selected: Mask, study: PreprocessedStudy, name: SequenceName, settings: SegmenterSettings
) -> sitk.Image:
    """Interpolate the probability `maps` around `selected` onto the voxels of the scan `name`, and threshold them."""
    grid, scan = study.grid, study.scans[name]
    labels = np.zeros(scan.GetSize()[::-1], np.uint8)
    if not selected.any():
        return create_image_on_grid(labels, scan)
    box = compute_bounding_box(selected, 2)[::-1]
    window = _find_covering_box(grid[box], scan)
    if not (visible := labels[window[::-1]]).size:
        return create_image_on_grid(labels, scan)
    target = scan[window]
    for label, probability in maps.items():
        if probability.any():
            image = sitk.Resample(create_image_on_grid(probability, grid)[box], target)
            resampled = sitk.GetArrayViewFromImage(image)  # valid only while `image` is referenced
            if label == ENHANCING and name == "t1c" and settings.edge_gain:
                spread = compute_median_and_spread(study.aligned[name], study.brain)[1]
                visible[refine_region(resampled, target, spread, settings.edge_gain)] = label
                continue
            inside = resampled > (settings.threshold if label == ABNORMAL else 0.5)
            visible[inside & (visible == (0 if label == CAVITY else label - 1))] = label
    return create_image_on_grid(labels, scan)


def _find_covering_box(region: sitk.Image, scan: sitk.Image) -> tuple[slice, ...]:
    """Return the [column, row, slice] box of `scan` that covers the extent of `region`."""
    corners = product(*((-0.5, side - 0.5) for side in region.GetSize()))
    points = map(region.TransformContinuousIndexToPhysicalPoint, corners)
    indices = np.array([scan.TransformPhysicalPointToIndex(point) for point in points])
    starts, stops = (np.clip(bound, 0, scan.GetSize()).tolist() for bound in (indices.min(0), indices.max(0) + 1))
    return tuple(map(slice, starts, stops, strict=True))
