"""Overlap between a predicted and a reference mask."""

import numpy as np
import torch
from scipy import ndimage

from gbm_cds.mri.preprocessing.resampling import Mask, compute_bounding_box
from gbm_cds.training.mri.monai_imports import meandice

# As in the BraTS 2023 challenge (arXiv:2305.17033).
LESION_DILATION_MM, MIN_LESION_ML = 3.0, 0.05
CONNECTIVITY = np.ones((3, 3, 3))


def compute_dice(predicted: Mask, reference: Mask) -> float:
    """Return the Dice coefficient, which is 1 for two empty masks."""
    first, second = (torch.from_numpy(np.array(mask))[None, None] for mask in (predicted, reference))
    return float(meandice.compute_dice(first, second, ignore_empty=False))


def compute_lesion_wise_dice(predicted: Mask, reference: Mask, spacing_mm: tuple[float, ...]) -> float:
    """Return the mean Dice over lesions, in which a missed lesion and a false one each score 0.

    Reference components within `LESION_DILATION_MM` are one lesion. Lesions under `MIN_LESION_ML` are not counted.
    """
    if not (union := predicted | reference).any():
        return 1.0
    radii = [max(round(LESION_DILATION_MM / step), 1) for step in spacing_mm[::-1]]
    box, min_voxels = compute_bounding_box(union, radii), 1000 * MIN_LESION_ML / np.prod(spacing_mm)
    predicted, reference = predicted[box], reference[box]
    lesions, lesion_count = ndimage.label(ndimage.maximum_filter(reference, [2 * r + 1 for r in radii]), CONNECTIVITY)
    components, _ = ndimage.label(predicted, CONNECTIVITY)
    is_false = np.bincount(components.ravel(), predicted.ravel()) >= min_voxels
    scores = []
    for number in range(1, lesion_count + 1):
        matches = np.unique(components[(lesions == number) & predicted])
        is_false[matches] = False
        if np.count_nonzero(lesion := reference & (lesions == number)) >= min_voxels:
            scores.append(compute_dice(np.isin(components, matches), lesion))
    return float(np.mean(scores + [0.0] * int(is_false.sum()) or [1.0]))
