"""Apply manual masks to a label volume. A mask replaces only the region that it names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from gbm_cds.domain.mri import (
    ABNORMAL,
    CAVITY,
    CORE,
    REGION_LABELS,
    ManualSegmentation,
    RegionName,
    select_region_sequence,
)
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.mri.preprocessing.resampling import Mask, create_image_on_grid, get_voxel_volume_ml
from gbm_cds.mri.segmentation.tumour import TumourSegmentation

type Labels = NDArray[np.uint8]
# The masks on each grid that has labels. The first grid is the one nearest to the series that was drawn on.
type CorrectionMasks = tuple[ManualSegmentation, dict[SequenceName, dict[RegionName, Mask]]]

# The label of a voxel that is removed from a region, where that is not 0. The enclosing regions stay unchanged.
LABELS_AFTER_REMOVAL: dict[RegionName, int] = {"core": ABNORMAL, "necrosis": ABNORMAL, "enhancing": CORE}
# A "tumour" that covers less than this fraction of the oedema drawn with it is the core.
MAX_CORE_OVERLAP_FRACTION = 0.1
# The network's parts say nothing of a lesion that it missed, or of which it found less than this fraction.
MIN_DETECTED_FRACTION = 0.5
MIN_MISSED_LESION_ML = 0.5
PARTS_DROPPED_NOTE = "The network missed much of the corrected outline, so it gives no volume for the tumour's parts."


@dataclass(frozen=True)
class CorrectedSegmentation(TumourSegmentation):
    manual_regions: tuple[RegionName, ...]
    has_network_parts: bool
    notes: tuple[str, ...]


def correct_segmentation(
    automatic: TumourSegmentation, has_parts: bool, corrections: Iterable[CorrectionMasks]
) -> CorrectedSegmentation:
    """Apply `corrections` in order to the network's labels, whose parts count only if `has_parts`.

    A region that the network abstained on stays so, unless the corrections determine it.
    """
    labels = {name: sitk.GetArrayFromImage(image) for name, image in automatic.labels.items()}
    if not has_parts:
        _merge_parts(labels.values())
    reference = next(iter(labels))
    detected = get_region_mask(labels[reference], "whole")
    named: set[RegionName] = set()
    notes = []
    for correction, masks_by_grid in corrections:
        source, source_masks = next(iter(masks_by_grid.items()))
        edited = [
            region
            for region, mask in source_masks.items()
            if region not in correction.automatic_regions
            or not np.array_equal(mask, get_region_mask(labels[source], region))
        ]
        if not edited:
            notes.append(f"The outline in {correction.title} is an unedited copy of this one.")
        changes = {
            region: _locate_changes(mask, get_region_mask(labels[source], region), automatic.labels[source])
            for region, mask in resolve_region_names({region: source_masks[region] for region in edited}).items()
            if len(labels) > 1 and select_region_sequence(region, labels) == source
        }
        for name, masks in masks_by_grid.items():
            resolved = resolve_region_names({region: masks[region] for region in edited})
            # Resampling alters a whole border, so the other grid takes a mask only where the person changed it.
            for region in changes.keys() & resolved.keys() if name != source else ():
                is_changed = sitk.Resample(
                    changes[region], automatic.labels[name], interpolator=sitk.sitkNearestNeighbor
                )
                current = get_region_mask(labels[name], region)
                resolved[region] = np.where(sitk.GetArrayViewFromImage(is_changed), resolved[region], current)
            apply_region_masks(labels[name], resolved)
            named.update(resolved)
    manual_regions = list_manual_regions(named)
    abstentions = {name: reason for name, reason in automatic.region_abstentions.items() if name not in manual_regions}
    if "whole" in manual_regions and "core" not in abstentions:
        abstentions.pop("oedema", None)
    if named and "whole" in abstentions and "flair" in labels:
        abstentions["whole"] += " The corrected outline covers only a part; outline the whole FLAIR abnormality too."
    voxel_ml = get_voxel_volume_ml(automatic.labels[reference])
    if named and has_parts and _has_missed_lesion(detected, get_region_mask(labels[reference], "whole"), voxel_ml):
        has_parts = False
        notes.append(PARTS_DROPPED_NOTE)
        if named.isdisjoint(("core", "necrosis", "enhancing")):
            _merge_parts(labels.values())
    return CorrectedSegmentation(
        {name: create_image_on_grid(voxels, automatic.labels[name]) for name, voxels in labels.items()},
        0 if "whole" in manual_regions else automatic.uncertain_ml,
        abstentions,
        manual_regions,
        has_parts,
        tuple(notes),
    )


def _locate_changes(mask: Mask, previous: Mask, grid: sitk.Image) -> sitk.Image:
    """Return the voxels in which the masks differ, and their neighbours, into which a finer grid's lesion reaches."""
    return create_image_on_grid(ndimage.maximum_filter(mask != previous, 3), grid)


def _merge_parts(grids: Iterable[Labels]) -> None:
    for labels in grids:
        labels[get_region_mask(labels, "core")] = ABNORMAL


def _has_missed_lesion(detected: Mask, corrected: Mask, voxel_ml: float) -> bool:
    components, count = ndimage.label(corrected, np.ones((3, 3, 3)))
    sizes = np.bincount(components[corrected], minlength=count + 1)
    detected_sizes = np.bincount(components[corrected & detected], minlength=count + 1)
    return bool(((sizes * voxel_ml >= MIN_MISSED_LESION_ML) & (detected_sizes < MIN_DETECTED_FRACTION * sizes)).any())


def get_region_mask(labels: Labels, region: RegionName) -> Mask:
    return np.isin(np.arange(CAVITY + 1), REGION_LABELS[region])[labels]


def resolve_region_names(masks: Mapping[RegionName, Mask]) -> dict[RegionName, Mask]:
    """Rename the regions whose meaning narrows when the same object also outlines the oedema."""
    resolved = dict(masks)
    if "oedema" not in masks:
        return resolved
    if "non_enhancing" in masks:
        resolved["necrosis"] = resolved.pop("non_enhancing") | masks.get("necrosis", False)
    if (
        "whole" in masks
        and (masks["whole"] & masks["oedema"]).sum() < MAX_CORE_OVERLAP_FRACTION * masks["oedema"].sum()
    ):
        resolved["core"] = resolved.pop("whole") | masks.get("core", False)
    return resolved


def apply_region_masks(labels: Labels, masks: Mapping[RegionName, Mask]) -> None:
    """Edit `labels` in place. Where `masks` overlap, the innermost region wins."""
    regions = [region for region in REGION_LABELS if region in masks]
    for region in reversed(regions):
        labels[get_region_mask(labels, region) & ~masks[region]] = LABELS_AFTER_REMOVAL.get(region, 0)
    for region in regions:
        labels[masks[region] & ~get_region_mask(labels, region)] = REGION_LABELS[region][0]


def list_manual_regions(named: Collection[RegionName]) -> tuple[RegionName, ...]:
    """Return the `named` regions, and the enclosing ones that they determine completely."""
    regions = set(named)
    if {"necrosis", "enhancing"} <= regions:
        regions.add("core")
    if {"oedema", "core"} <= regions or {"non_enhancing", "enhancing"} <= regions:
        regions.add("whole")
    if {"whole", "core"} <= regions:
        regions.add("oedema")
    return tuple(region for region in REGION_LABELS if region in regions)
