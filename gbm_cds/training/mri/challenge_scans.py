"""Harder versions of a held-out study: a real skull and thick slices, a resection, a new nodule, no enhancement."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from gbm_cds.domain.sequences import SEQUENCES, SequenceName
from gbm_cds.mri.preprocessing.channels import OUTPUTS
from gbm_cds.mri.preprocessing.resampling import Mask, Voxels
from gbm_cds.training.mri.crops import CropBatch
from gbm_cds.training.mri.training_volumes import SPACING_MM

THICK_SLICE_MM, SUBSLICE_COUNT = 6.5, 5
NODULE_RADIUS_MM = 5.0
MIN_NODULE_GAP_MM = 20


@dataclass(frozen=True)
class SimulatedStudy:
    scans: dict[SequenceName, sitk.Image]
    masks: dict[str, Mask]


def acquire_study(head: CropBatch, *, thick: bool, nodule: Voxels | None = None) -> SimulatedStudy:
    """Convert the single crop `head` to scans, in slices of `THICK_SLICE_MM` if `thick`, and masks on their grid."""
    fractions = dict(zip(OUTPUTS, head.targets[0].cpu().numpy(), strict=True))
    fractions |= {} if nodule is None else {"nodule": nodule}
    images = zip(SEQUENCES, head.images[0].cpu().numpy(), head.present.flatten().tolist(), strict=True)
    return SimulatedStudy(
        {name: _acquire_slices(1000 * voxels, thick) for name, voxels, present in images if present},
        {name: sitk.GetArrayFromImage(_acquire_slices(voxels, thick)) > 0.5 for name, voxels in fractions.items()},
    )


def plant_nodule(head: CropBatch, rng: np.random.Generator) -> Voxels | None:
    """Fill a 10 mm ball of `head`, far from its tumour, with voxels of that tumour's enhancing part.

    Training draws its nodules differently: from formulas, or as whole shrunken tumours. Returns the fraction of each
    voxel that is in the ball, or None if the tumour has too little enhancement to draw from.
    """
    images, targets = head.images[0].cpu().numpy(), head.targets[0].cpu().numpy()
    enhancing = images[:, targets[OUTPUTS.index("enhancing")] > 0.5]
    near_tumour = ndimage.maximum_filter(targets[0] > 0, 2 * round(MIN_NODULE_GAP_MM / SPACING_MM) + 1)
    is_tissue = ndimage.minimum_filter(images[SEQUENCES.index("flair")] > 0.6, 3)
    centres = np.argwhere((head.depth_mm[0, 0].cpu().numpy() > 2 * NODULE_RADIUS_MM) & is_tissue & ~near_tumour)
    if enhancing.shape[1] * SPACING_MM**3 < 1000 or not len(centres):
        return None
    centre = rng.choice(centres) + rng.uniform(-0.5, 0.5, 3)
    distances = np.linalg.norm(np.indices(images.shape[1:], np.float32) - centre.reshape(3, 1, 1, 1), axis=0)
    ball: Voxels = (NODULE_RADIUS_MM / SPACING_MM + 0.5 - distances).clip(0, 1).astype(np.float32)
    inside = ball > 0
    images[:, inside] += ball[inside] * (rng.choice(enhancing, int(inside.sum()), axis=1) - images[:, inside])
    head.images[0] = head.images.new_tensor(images)
    return ball


def _acquire_slices(voxels: Voxels, thick: bool) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing([SPACING_MM] * 3)
    if not thick:
        return image
    step_mm, (columns, rows, slices) = THICK_SLICE_MM / SUBSLICE_COUNT, image.GetSize()
    grid = sitk.Image([columns, rows, int(slices * SPACING_MM / step_mm)], sitk.sitkFloat32)
    grid.SetSpacing([SPACING_MM, SPACING_MM, step_mm])
    slabs: sitk.Image = sitk.BinShrink(sitk.Resample(image, grid), [1, 1, SUBSLICE_COUNT])
    return slabs
