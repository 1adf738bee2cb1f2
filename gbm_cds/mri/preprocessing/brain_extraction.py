"""Brain extraction, so that the tumour network sees the same thing with or without a skull."""

from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from gbm_cds.domain.sequences import SequenceName
from gbm_cds.mri.preprocessing.resampling import (
    Mask,
    Voxels,
    create_image_on_grid,
    create_isotropic_grid,
    resample_to_array,
)
from gbm_cds.mri.segmentation.inference import predict_probabilities
from gbm_cds.mri.segmentation.segmenter import Segmenter

SPACING_MM = 4.0
# Low, because scalp that is let in does less harm than tumour at the surface that is cut off.
THRESHOLD = 0.35


def predict_brain_probability(
    segmenter: Segmenter, scans: Mapping[SequenceName, sitk.Image], reference: SequenceName
) -> sitk.Image:
    """Average the brain network's output over `scans`, which share one patient space, in the box of `reference`."""
    grid = create_isotropic_grid(scans[reference], SPACING_MM)
    maps = [
        predict_probabilities(segmenter.brain, _normalise_intensities(resample_to_array(scan, grid))[None])[0]
        for name, scan in scans.items()
        if name in segmenter.settings.brain_sequences
    ]
    return create_image_on_grid(np.mean(maps, axis=0), grid)


def create_brain_mask(probability: sitk.Image, grid: sitk.Image) -> Mask:
    """Threshold `probability` on `grid`, and return its largest component without holes."""
    components, count = ndimage.label(resample_to_array(probability, grid) > THRESHOLD)
    if not count:
        return np.zeros(components.shape, bool)
    background, _ = ndimage.label(
        np.pad(components != 1 + np.bincount(components.ravel())[1:].argmax(), 1, constant_values=True)
    )
    brain: Mask = (background != background[0, 0, 0])[1:-1, 1:-1, 1:-1]
    return brain


def _normalise_intensities(voxels: Voxels) -> Voxels:
    """Scale `voxels` so that air is 0 and ordinary tissue is near 1."""
    voxels = voxels - np.float32(np.percentile(voxels, 5))
    tissue = voxels[voxels > max(float(voxels.mean()), 0)]
    normalised: Voxels = np.clip(voxels / (float(np.median(tissue)) if tissue.size else 1.0), 0, 4)
    return normalised
