"""Sort a series' images by position, since instance numbers are unreliable."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.images import Acquisition, Instance, Plane
from gbm_cds.domain.stack import Slice, Stack, format_series_title

POSITION_TOLERANCE_MM = 0.05
DIRECTION_TOLERANCE = 2e-3
# Maximum offset of a slice from a uniform stack, as a fraction of the step. Positions are rounded in headers.
MAX_POSITION_ERROR_FRACTION = 0.15
MAX_REPEATS = 2
MAX_VOXELS = 2**29
PIXEL_LIMITS_MM = (0.05, 4.0)

Image = tuple[Instance, Acquisition, Plane]


def build_stack(series: Sequence[Instance], echo: Literal["shortest", "longest"] = "shortest") -> Stack:
    title = format_series_title(series[0].series_number, series[0].series_description)
    images = [
        (item, item.acquisition, plane) for item in series if item.acquisition for plane in item.acquisition.planes
    ]
    if not images:
        raise InvalidInputError(f"{title} doesn't say where its images lie")
    images = _select_main_orientation(images)
    selected_echo = (max if echo == "longest" else min)(round(plane.echo_ms or 0) for *_, plane in images)
    echo_images = [image for image in images if round(image[2].echo_ms or 0) == selected_echo]
    first, acquisition, plane = images[0]
    normal = np.cross(plane.along_row, plane.along_column)
    pixel_mm = (plane.row_spacing_mm, plane.column_spacing_mm)
    if abs(np.linalg.norm(normal) - 1) > 0.01 or not all(np.clip(pixel_mm, *PIXEL_LIMITS_MM) == pixel_mm):
        raise InvalidInputError(f"{title} has an impossible orientation or pixel size")
    normal /= np.linalg.norm(normal)
    position_groups = _group_by_position(echo_images, normal)
    if len(position_groups) < 2:
        raise InvalidInputError(f"{title} has only one slice")
    if len(echo_images) > MAX_REPEATS * len(position_groups):
        raise InvalidInputError(f"{title} is a time series")
    if len(position_groups) * acquisition.rows * acquisition.columns > MAX_VOXELS:
        raise InvalidInputError(f"{title} has more than {MAX_VOXELS:,} voxels")
    chosen = [
        min(group, key=lambda image: (image[1].number, image[0].number, image[2].frame, image[0].uid))
        for group in position_groups
    ]
    return Stack(
        series_uid=first.series_uid,
        series_number=first.series_number,
        description=first.series_description,
        rows=acquisition.rows,
        columns=acquisition.columns,
        slices=tuple(
            Slice(uid=item.uid, sop_class=item.sop_class, path=item.path, digest=item.digest, plane=plane)
            for item, _, plane in chosen
        ),
        normal=tuple(normal),
        step_mm=_compute_uniform_step(np.array([plane.position for *_, plane in chosen]), normal, title),
    )


def _select_main_orientation(images: list[Image]) -> list[Image]:
    """Without the localiser image that some scanners put in a series."""
    shapes = np.array(
        [
            (
                *plane.along_row,
                *plane.along_column,
                plane.row_spacing_mm,
                plane.column_spacing_mm,
                acquisition.rows,
                acquisition.columns,
            )
            for _, acquisition, plane in images
        ]
    )
    alike = np.abs(shapes - np.median(shapes, axis=0)).max(axis=1) < DIRECTION_TOLERANCE
    if alike.mean() < 0.8:
        first = images[0][0]
        raise InvalidInputError(
            f"{format_series_title(first.series_number, first.series_description)} mixes orientations or sizes"
        )
    return [image for image, is_alike in zip(images, alike, strict=True) if is_alike]


def _group_by_position(images: list[Image], normal: np.ndarray) -> list[list[Image]]:
    heights = np.array([plane.position for *_, plane in images]) @ normal
    order = np.argsort(heights)
    starts = np.flatnonzero(np.diff(heights[order]) > POSITION_TOLERANCE_MM) + 1
    return [[images[index] for index in group] for group in np.split(order, starts)]


def _compute_uniform_step(positions: np.ndarray, normal: np.ndarray, title: str) -> float:
    steps = np.diff(positions @ normal)
    step, median_step = float(steps.mean()), float(np.median(steps))
    if steps.max() > 1.5 * median_step:
        raise InvalidInputError(
            f"{title} has a gap of {steps.max():.1f} mm where its slices are {median_step:.1f} mm apart"
        )
    even = positions[0] + np.arange(len(positions))[:, None] * step * normal
    if np.linalg.norm(positions - even, axis=1).max() > MAX_POSITION_ERROR_FRACTION * step:
        raise InvalidInputError(f"{title} has unevenly spaced or sheared slices")
    return step
