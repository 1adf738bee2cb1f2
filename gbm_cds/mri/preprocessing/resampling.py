"""Resampling between a scan's native grid and the isotropic LPS grids of the networks."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

Voxels = NDArray[np.float32]
Mask = NDArray[np.bool_]


def create_isotropic_grid(scan: sitk.Image, spacing_mm: float) -> sitk.Image:
    """Return an empty isotropic grid that covers `scan`, along those of its axes that are closest to LPS."""
    # One voxel with the extent of `scan` has the same corners, and costs nothing to reorient.
    proxy = sitk.Image([1, 1, 1], sitk.sitkUInt8)
    proxy.SetOrigin(scan.TransformContinuousIndexToPhysicalPoint([(side - 1) / 2 for side in scan.GetSize()]))
    proxy.SetSpacing(np.multiply(scan.GetSize(), scan.GetSpacing()).tolist())
    proxy.SetDirection(scan.GetDirection())
    oriented = sitk.DICOMOrient(proxy, "LPS")
    extent_mm = np.multiply(oriented.GetSize(), oriented.GetSpacing())
    grid = sitk.Image([int(side) for side in np.ceil(extent_mm / spacing_mm - 1e-6)], sitk.sitkFloat32)
    first_centre = (spacing_mm / np.array(oriented.GetSpacing()) - 1) / 2
    grid.SetOrigin(oriented.TransformContinuousIndexToPhysicalPoint(first_centre.tolist()))
    grid.SetSpacing([spacing_mm] * 3)
    grid.SetDirection(oriented.GetDirection())
    return grid


def downsample_by_averaging(scan: sitk.Image, spacing_mm: float) -> sitk.Image:
    """Average whole voxels together up to `spacing_mm`, so that resampling doesn't alias."""
    sides = zip(scan.GetSpacing(), scan.GetSize(), strict=True)
    factors = [min(size, max(1, int(spacing_mm / step + 0.01))) for step, size in sides]
    shrunk: sitk.Image = sitk.BinShrink(
        scan if scan.GetPixelID() == sitk.sitkFloat32 else sitk.Cast(scan, sitk.sitkFloat32), factors
    )
    return shrunk


def resample_to_array(scan: sitk.Image, grid: sitk.Image, transform: sitk.Transform | None = None) -> Voxels:
    """The values of `scan` at the voxels of `grid`, indexed [slice, row, column]; 0 outside it."""
    smooth = downsample_by_averaging(scan, min(grid.GetSpacing()))
    voxels: Voxels = sitk.GetArrayFromImage(sitk.Resample(smooth, grid, transform or sitk.Transform(), sitk.sitkLinear))
    return voxels


def create_image_on_grid(voxels: NDArray[np.generic], grid: sitk.Image) -> sitk.Image:
    """An image with the values of `voxels` and the geometry of `grid`."""
    image = sitk.GetImageFromArray(voxels.astype(np.uint8) if voxels.dtype == bool else voxels)
    image.CopyInformation(grid)
    return image


def get_voxel_volume_ml(image: sitk.Image) -> float:
    return float(np.prod(image.GetSpacing())) / 1000


def compute_bounding_box(mask: NDArray[np.generic], margin: int | Sequence[int]) -> tuple[slice, ...]:
    """The smallest box that holds a non-empty mask, widened by `margin` voxels where the array allows."""
    filled = [np.flatnonzero(mask.any(axis=reduced_axes)) for reduced_axes in ((1, 2), (0, 2), (0, 1))]
    return tuple(
        slice(max(int(indices[0] - extra), 0), min(int(indices[-1] + 1 + extra), side))
        for indices, extra, side in zip(filled, np.broadcast_to(margin, 3), mask.shape, strict=True)
    )


def compute_positions_mm(image: sitk.Image, indices: NDArray[np.generic]) -> NDArray[np.float64]:
    """Return the patient coordinates of `indices`, which are rows of [slice, row, column]."""
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    points: NDArray[np.float64] = indices[:, ::-1] @ axes.T + image.GetOrigin()
    return points
