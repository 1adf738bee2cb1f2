"""Assemble the 2D masks of a SEG or an RT Structure Set into a volume, from their positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.stack import Stack
from gbm_cds.mri.io.stacking import MAX_POSITION_ERROR_FRACTION, MAX_VOXELS, POSITION_TOLERANCE_MM

type Points = NDArray[np.float64]

PARALLEL_COSINE = 0.9999


@dataclass(frozen=True)
class PlaneGrid:
    """The pixel grid that the masks of one object share."""

    axes: Points  # unit vectors along a row and along a column
    spacing_mm: tuple[float, float]  # between columns, between rows

    @property
    def normal(self) -> Points:
        return np.asarray(np.cross(*self.axes), np.float64)

    @classmethod
    def from_stack(cls, stack: Stack) -> PlaneGrid:
        plane = stack.slices[0].plane
        return cls(np.array([plane.along_row, plane.along_column]), stack.spacing_mm[:2])


@dataclass(frozen=True)
class PlanarMask:
    position: Points  # of the first pixel's centre
    pixels: NDArray[np.bool_]


def is_on_source_slices(positions: Points, normal: Points, source: Stack) -> bool:
    """Return whether every plane through `positions` with this `normal` coincides with a slice of `source`."""
    offsets = (positions - source.slices[0].plane.position) @ source.normal / source.step_mm
    is_parallel = abs(normal @ source.normal) > PARALLEL_COSINE
    return bool(is_parallel and np.abs(offsets - offsets.round()).max() <= MAX_POSITION_ERROR_FRACTION)


def compute_plane_gaps_mm(positions: Points, normal: Points) -> Points:
    """Return the distances between consecutive distinct planes through `positions`."""
    gaps_mm: Points = np.diff(np.sort(positions @ normal))
    return np.extract(gaps_mm > POSITION_TOLERANCE_MM, gaps_mm)


def stack_planar_masks(masks: Sequence[PlanarMask], grid: PlaneGrid, step_mm: float) -> sitk.Image:
    """Return the union of `masks` on a grid with slices `step_mm` apart. Slices without a mask are empty."""
    axes = np.vstack([grid.axes, grid.normal])
    spacing_mm = np.array([*grid.spacing_mm, step_mm])
    offsets = (np.array([mask.position for mask in masks]) - masks[0].position) @ axes.T / spacing_mm
    if np.abs(offsets - offsets.round())[:, 2].max() > 2 * MAX_POSITION_ERROR_FRACTION:
        raise Abstention(f"its planes are not multiples of {step_mm:.2f} mm apart")
    first = offsets.round().min(axis=0)
    starts = (offsets.round() - first).astype(int)
    size = (starts + [(*mask.pixels.shape[::-1], 1) for mask in masks]).max(axis=0)
    if np.prod(size, dtype=float) > MAX_VOXELS:
        raise Abstention(f"it spans more than {MAX_VOXELS:,} voxels")
    voxels = np.zeros(size[::-1], bool)
    for (column, row, index), mask in zip(starts, masks, strict=True):
        voxels[index, row : row + mask.pixels.shape[0], column : column + mask.pixels.shape[1]] |= mask.pixels
    image = sitk.GetImageFromArray(voxels.view(np.uint8))
    image.SetOrigin((masks[0].position + first * spacing_mm @ axes).tolist())
    image.SetSpacing(spacing_mm.tolist())
    image.SetDirection(axes.T.ravel().tolist())
    return image
