"""Rigid registration of one sequence to another, by mutual information."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from gbm_cds.mri.preprocessing.resampling import Mask, Voxels, create_image_on_grid, downsample_by_averaging

BINS = 32
MARGIN_VOXELS = 4  # the inner skull is a sharp landmark that moves with the brain, while the neck doesn't
# The optimiser takes steps of one length in radians and in distance. Measured in this unit, both change the fit alike.
ROTATION_RADIUS_MM = 30


@dataclass(frozen=True)
class RegistrationLevel:
    smoothing_mm: float
    points: int
    first_step_mm: float
    last_step_mm: float


COARSE, FINE = RegistrationLevel(3, 4000, 4, 0.2), RegistrationLevel(0, 25000, 0.5, 0.04)


@dataclass(frozen=True)
class RegistrationResult:
    transform: sitk.Transform  # from a point of the fixed image to the same point of the moving one
    mutual_information: float  # mutual information in nats, near 0 for images of different things


def register_rigidly(moving: sitk.Image, fixed: Voxels, grid: sitk.Image, brain: Mask) -> RegistrationResult:
    """Start from the headers' geometry or from the centres of mass, whichever then fits better."""
    images = (
        _clip_intensities(downsample_by_averaging(moving, grid.GetSpacing()[0])),
        _clip_intensities(create_image_on_grid(fixed, grid)),
    )
    smooth_moving, smooth_fixed = (_scale_geometry(_smooth_image(image, COARSE.smoothing_mm)) for image in images)
    moving, target = map(_scale_geometry, images)
    region = ndimage.maximum_filter(brain, 2 * MARGIN_VOXELS + 1)
    centre = target.TransformContinuousIndexToPhysicalPoint(ndimage.center_of_mass(brain)[::-1])
    shift = _compute_centre_of_mass(moving) - _compute_centre_of_mass(target)
    starts = [sitk.Euler3DTransform(centre), sitk.Euler3DTransform(centre, 0, 0, 0, shift.tolist())]
    if np.linalg.norm(shift) * ROTATION_RADIUS_MM < COARSE.first_step_mm:
        starts.pop()
    coarse_results = (_optimise_transform(smooth_moving, smooth_fixed, region, start, COARSE) for start in starts)
    best = _optimise_transform(
        moving, target, region, max(coarse_results, key=lambda result: result.mutual_information).transform, FINE
    )
    angles, offset = np.split(np.array(best.transform.GetParameters()), 2)
    transform = sitk.Euler3DTransform(
        [ROTATION_RADIUS_MM * coordinate for coordinate in centre], *angles, (ROTATION_RADIUS_MM * offset).tolist()
    )
    return RegistrationResult(transform, best.mutual_information)


def _scale_geometry(image: sitk.Image) -> sitk.Image:
    scaled = sitk.Image(image)
    scaled.SetOrigin([coordinate / ROTATION_RADIUS_MM for coordinate in image.GetOrigin()])
    scaled.SetSpacing([step / ROTATION_RADIUS_MM for step in image.GetSpacing()])
    return scaled


def _optimise_transform(
    moving: sitk.Image, fixed: sitk.Image, region: Mask, start: sitk.Transform, level: RegistrationLevel
) -> RegistrationResult:
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(BINS)
    method.SetMetricFixedMask(create_image_on_grid(region, fixed))
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, level.points / int(region.sum())), 1)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        level.first_step_mm / ROTATION_RADIUS_MM, level.last_step_mm / ROTATION_RADIUS_MM, 60, 0.6, 1e-9
    )
    method.SetNumberOfWorkUnits(1)  # sums in another order would give another result
    method.SetInitialTransform(start, inPlace=True)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:  # no overlap, or an image of one value
        return RegistrationResult(start, 0.0)
    return RegistrationResult(start, -method.GetMetricValue())


def _smooth_image(image: sitk.Image, sigma_mm: float) -> sitk.Image:
    return create_image_on_grid(
        ndimage.gaussian_filter(sitk.GetArrayViewFromImage(image), sigma_mm / np.array(image.GetSpacing()[::-1])), image
    )


def _clip_intensities(image: sitk.Image) -> sitk.Image:
    """A few very bright voxels would leave the brain in one or two bins of the histogram."""
    voxels = sitk.GetArrayViewFromImage(image)
    return create_image_on_grid(np.minimum(voxels, np.percentile(voxels.ravel()[::11], 99.7)), image)


def _compute_centre_of_mass(image: sitk.Image) -> np.ndarray:
    voxels = sitk.GetArrayViewFromImage(image)
    return np.array(
        image.TransformContinuousIndexToPhysicalPoint(ndimage.center_of_mass(voxels >= voxels.mean())[::-1])
    )
