"""Registration of an earlier study to the current one: rigid, then a smooth correction for brain shift."""

from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from gbm_cds.domain.comparison import Matrix
from gbm_cds.mri.preprocessing.registration import register_rigidly
from gbm_cds.mri.preprocessing.resampling import (
    Mask,
    Voxels,
    compute_bounding_box,
    create_image_on_grid,
    create_isotropic_grid,
    resample_to_array,
)

type Affine = NDArray[np.float64]  # 4x4
type Points = NDArray[np.float64]

GRID_SPACING_MM = 3.0
# In nats. Two real studies of one head gave about 1, and an image of something else gives about 0.
MIN_MUTUAL_INFORMATION = 0.2
DEMONS_ITERATIONS = 10
DEMONS_SMOOTHING_VOXELS = 1.5
BIAS_FIELD_SIGMA_VOXELS = 6


@dataclass(frozen=True)
class StudyRegistration:
    """Maps a point of the current study to the same anatomy in an earlier one. The default is the identity."""

    affine: Affine = field(default_factory=lambda: np.eye(4))
    displacement: sitk.Image | None = None  # in the current study's space, applied before `affine`

    def map_to_earlier(self, points: Points) -> Points:
        return apply_affine(self.affine, points + self._sample_displacement(points))

    def map_to_current(self, points: Points) -> Points:
        """The displacement is smooth, so its inverse is close to its negative."""
        rigid = apply_affine(np.linalg.inv(self.affine), points)
        return rigid - self._sample_displacement(rigid)

    def _sample_displacement(self, points: Points) -> Points:
        if self.displacement is None:
            return np.zeros_like(points)
        indices = convert_to_indices(self.displacement, points).T
        components = np.moveaxis(sitk.GetArrayViewFromImage(self.displacement), -1, 0)
        return np.column_stack([ndimage.map_coordinates(part, indices, order=1, mode="nearest") for part in components])


@dataclass(frozen=True)
class RegistrationTarget:
    """The current study's image on a coarse grid, prepared once for all earlier studies."""

    grid: sitk.Image
    voxels: Voxels
    brain: Mask

    @classmethod
    def from_image(cls, image: sitk.Image, brain_mask: sitk.Image | None) -> RegistrationTarget:
        """Without `brain_mask`, everything brighter than the image's mean counts."""
        image = _shrink_image(image)
        grid = create_isotropic_grid(image, GRID_SPACING_MM)
        voxels = resample_to_array(image, grid)
        brain = resample_to_array(brain_mask, grid) > 0.5 if brain_mask else voxels > voxels.mean()
        if not brain.any():
            return cls(grid, voxels, np.ones_like(brain))
        box = compute_bounding_box(brain, 5)
        return cls(grid[box[::-1]], voxels[box], brain[box])

    def register_image(self, earlier: sitk.Image, *, is_deformable: bool) -> StudyRegistration | None:
        """Return None if `earlier` can't be aligned. `is_deformable` needs both images to be of one sequence."""
        earlier = _shrink_image(earlier)
        rigid = register_rigidly(earlier, self.voxels, self.grid, self.brain)
        if rigid.mutual_information < MIN_MUTUAL_INFORMATION:
            return None
        if not is_deformable:
            return StudyRegistration(convert_to_affine(rigid.transform))
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(DEMONS_ITERATIONS)
        demons.SetStandardDeviations(DEMONS_SMOOTHING_VOXELS)
        demons.SetNumberOfWorkUnits(1)
        moved = resample_to_array(earlier, self.grid, rigid.transform)
        # Outside the earlier field of view the images are made equal, so that its edge exerts no force.
        fixed = self._normalize_intensities(self.voxels)
        moving = np.where(moved > 0, self._normalize_intensities(moved), fixed)
        displacement = demons.Execute(*(create_image_on_grid(voxels, self.grid) for voxels in (fixed, moving)))
        return StudyRegistration(convert_to_affine(rigid.transform), displacement)

    def _normalize_intensities(self, voxels: Voxels) -> Voxels:
        """Divide by the local mean within the brain, which removes the scanner's gain and bias field."""
        weights = (self.brain & (voxels > 0)).astype(np.float32)
        total, weight = (ndimage.gaussian_filter(part, BIAS_FIELD_SIGMA_VOXELS) for part in (voxels * weights, weights))
        normalized: Voxels = 100 * voxels * weight / np.maximum(total, 1e-6)
        return normalized


def _shrink_image(image: sitk.Image) -> sitk.Image:
    """Average whole voxels up to `GRID_SPACING_MM`, before any costly conversion of the pixel type."""
    shrunk: sitk.Image = sitk.BinShrink(image, [max(1, int(GRID_SPACING_MM / step)) for step in image.GetSpacing()])
    return shrunk


def convert_to_affine(transform: sitk.Transform) -> Affine:
    """Return the matrix of the linear `transform`."""
    origin, *axis_points = (np.array(transform.TransformPoint(point)) for point in np.eye(4, 3, -1).tolist())
    return np.vstack([np.column_stack([*(point - origin for point in axis_points), origin]), [0, 0, 0, 1]])


def convert_to_transform(affine: Affine | Matrix) -> sitk.Transform:
    matrix = np.asarray(affine, float)
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def apply_affine(affine: Affine, points: Points) -> Points:
    return np.asarray(points @ affine[:3, :3].T + affine[:3, 3])


def convert_to_indices(image: sitk.Image, points: Points) -> Points:
    """Return the continuous [slice, row, column] indices of `image` at the patient coordinates `points`."""
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return np.asarray((points - image.GetOrigin()) @ np.linalg.inv(axes).T)[:, ::-1]
