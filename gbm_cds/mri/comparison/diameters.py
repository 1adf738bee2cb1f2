"""A lesion's perpendicular diameters: two chords that lie wholly inside it, so that neither crosses a cavity."""

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from gbm_cds.domain.comparison import Caliper

ANGLE_COUNT = 24  # over 180 degrees, which loses at most 0.2% of a chord's length
MAX_SAMPLES_PER_SIDE = 72
MIN_STEP_MM = 0.35
CANDIDATE_SLICE_COUNT = 5

type Chord = NDArray[np.float64]  # two points by (row, column), in millimetres from the first pixel


def get_slice_axis(image: sitk.Image) -> int:
    """Return the axis along which the slices of `image` were acquired. A NIfTI file may store them along any."""
    spacing = image.GetSpacing()
    return int(np.argmax(spacing)) if max(spacing) >= 1.5 * spacing[2] else 2


def orient_slices_first(image: sitk.Image) -> sitk.Image:
    """Return `image` with its acquired slices along the first axis of its array."""
    if (axis := get_slice_axis(image)) == 2:
        return image
    permuted: sitk.Image = sitk.PermuteAxes(image, [*(index for index in range(3) if index != axis), axis])
    return permuted


def measure_diameters(mask: sitk.Image) -> tuple[Caliper, Caliper]:
    """Return the long and short axis on the slice of `mask` where their product is largest."""
    voxels = sitk.GetArrayViewFromImage(mask)
    spacing_mm = np.array(mask.GetSpacing()[1::-1])
    areas = np.count_nonzero(voxels, axis=(1, 2))
    chords_by_slice = {
        int(index): _find_chords(voxels[index], spacing_mm)
        for index in np.argsort(-areas, kind="stable")[:CANDIDATE_SLICE_COUNT]
        if areas[index]
    }
    slice_index = max(
        chords_by_slice, key=lambda index: np.prod([np.hypot(*(end - start)) for start, end in chords_by_slice[index]])
    )

    def create_caliper(chord: Chord) -> Caliper:
        start, end = (
            np.round(mask.TransformContinuousIndexToPhysicalPoint((column, row, float(slice_index))), 2).tolist()
            for row, column in (chord / spacing_mm).tolist()
        )
        return Caliper(start=start, end=end)

    long_chord, short_chord = chords_by_slice[slice_index]
    return create_caliper(long_chord), create_caliper(short_chord)


def _find_chords(section: NDArray[np.generic], spacing_mm: NDArray[np.float64]) -> tuple[Chord, Chord]:
    """Return the longest chord inside `section`, and the longest one that crosses it at a right angle."""
    points_mm = np.argwhere(section) * spacing_mm
    centre_mm = (points_mm.min(axis=0) + points_mm.max(axis=0)) / 2
    radius_mm = np.hypot(*(points_mm - centre_mm).T).max() + spacing_mm.max()
    step_mm = max(MIN_STEP_MM, 2 * radius_mm / MAX_SAMPLES_PER_SIDE)
    half_count = int(np.ceil(radius_mm / step_mm))
    offsets_mm = np.arange(-half_count, half_count + 1) * step_mm
    angles = np.arange(ANGLE_COUNT // 2) * np.pi / ANGLE_COUNT
    along, across = np.stack([np.sin(angles), np.cos(angles)]), np.stack([np.cos(angles), -np.sin(angles)])
    # Indexed [row or column, angle, line, sample]. Transposing a grid gives the angle 90 degrees further on.
    grids_mm = (
        centre_mm[:, None, None, None]
        + across[:, :, None, None] * offsets_mm[:, None]
        + along[:, :, None, None] * offsets_mm
    )
    indices = grids_mm / spacing_mm[:, None, None, None]
    inside = ndimage.map_coordinates(section.astype(np.float32), indices, order=1, mode="grid-constant") >= 0.5
    inside = np.concatenate([inside, inside.swapaxes(1, 2)])
    grids_mm = np.concatenate([grids_mm, grids_mm.swapaxes(2, 3)], axis=1)
    runs = _count_runs(inside)
    angle, line, end = np.unravel_index(runs.argmax(), runs.shape)
    start = end - max(runs[angle, line, end], 1) + 1
    cross_runs = runs[(angle + ANGLE_COUNT // 2) % ANGLE_COUNT, start : end + 1]
    crosses_line = (np.arange(len(offsets_mm)) >= line) & (np.arange(len(offsets_mm)) - cross_runs < line)
    sample, cross_end = np.unravel_index((cross_runs * crosses_line).argmax(), cross_runs.shape)
    cross_start = cross_end - max(cross_runs[sample, cross_end], 1) + 1

    def extend_chord(first: NDArray[np.float64], last: NDArray[np.float64], step: NDArray[np.float64]) -> Chord:
        return np.array([first - step / 2, last + step / 2])

    grid_mm = np.moveaxis(grids_mm[:, angle], 0, -1)
    return (
        extend_chord(grid_mm[line, start], grid_mm[line, end], grid_mm[0, 1] - grid_mm[0, 0]),
        extend_chord(
            grid_mm[cross_start, start + sample], grid_mm[cross_end, start + sample], grid_mm[1, 0] - grid_mm[0, 0]
        ),
    )


def _count_runs(inside: NDArray[np.bool_]) -> NDArray[np.int_]:
    """Return, along the last axis, the length of the run of True that ends at each element."""
    positions = np.arange(1, inside.shape[-1] + 1)
    runs: NDArray[np.int_] = positions - np.maximum.accumulate(positions * ~inside, axis=-1)
    return runs
