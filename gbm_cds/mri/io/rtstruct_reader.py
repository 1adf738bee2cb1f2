"""Rasterise the closed planar contours of an RT Structure Set."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from pydicom import Dataset

from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.stack import Stack
from gbm_cds.mri.io.planar_masks import (
    PARALLEL_COSINE,
    PlanarMask,
    PlaneGrid,
    Points,
    compute_plane_gaps_mm,
    is_on_source_slices,
    stack_planar_masks,
)
from gbm_cds.mri.io.stacking import POSITION_TOLERANCE_MM

CLOSED_TYPES = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
# The pixel size for contours that are not parallel to the source series.
OBLIQUE_PIXEL_MM = 0.5
MAX_EXTENT_MM = 1000
# A pixel whose centre lies on a contour is inside it, so the even-odd test is repeated at these (column, row) offsets.
BOUNDARY_OFFSETS_PX = ((0.02, 0.007), (-0.007, 0.02), (-0.02, -0.007), (0.007, -0.02))
# Contours on every nth source slice stand for the slices between them, up to this distance.
MAX_INTERPOLATED_GAP_MM = 10


def read_structures(dataset: Dataset, numbers: Sequence[int], source: Stack) -> list[sitk.Image | None]:
    """Return a mask for each of the ROI `numbers`. Nested contours alternate between inside and outside."""
    return [_rasterise_structure(_read_contours(dataset, number), source) for number in numbers]


def _read_contours(dataset: Dataset, number: int) -> list[Points]:
    contours = [
        np.array(contour.ContourData, float).reshape(-1, 3)
        for structure in dataset.get("ROIContourSequence", ())
        if structure.get("ReferencedROINumber") == number
        for contour in structure.get("ContourSequence", ())
        if contour.get("ContourGeometricType") in CLOSED_TYPES and contour.get("ContourData")
    ]
    if not contours:
        raise Abstention(f"its structure {number} has no closed planar contour")
    if not np.ptp(np.concatenate(contours), axis=0).max() <= MAX_EXTENT_MM:
        raise Abstention(f"its structure {number} spans more than {MAX_EXTENT_MM} mm")
    return contours


def _rasterise_structure(contours: Sequence[Points], source: Stack) -> sitk.Image:
    grid, origin = _get_plane_grid(contours, source), np.array(source.slices[0].plane.position)
    if any(np.ptp(contour @ grid.normal) > 10 * POSITION_TOLERANCE_MM for contour in contours):
        raise Abstention("its contours don't lie in parallel planes")
    centres = np.array([contour.mean(axis=0) for contour in contours])
    heights_mm = (centres - origin) @ grid.normal
    order = np.argsort(heights_mm)
    steps = grid.axes * np.array(grid.spacing_mm)[:, None]
    masks = []
    for group in np.split(order, np.flatnonzero(np.diff(heights_mm[order]) > POSITION_TOLERANCE_MM) + 1):
        rings = [(contours[index] - origin) @ np.linalg.pinv(steps) for index in group]
        corner = np.floor(np.concatenate(rings).min(axis=0)) - 1
        position = origin + corner @ steps + heights_mm[group[0]] * grid.normal
        masks.append(PlanarMask(position, _fill_rings([ring - corner for ring in rings])))
    return stack_planar_masks(masks, grid, _get_step_mm(centres, grid, source))


def _get_plane_grid(contours: Sequence[Points], source: Stack) -> PlaneGrid:
    """Return the grid of `source` if the contours are parallel to its slices; else one in the contours' plane."""
    area_vectors = [np.cross(ring - ring[0], np.roll(ring, -1, axis=0) - ring[0]).sum(axis=0) for ring in contours]
    normal = max(area_vectors, key=np.linalg.norm)
    if abs(normal @ source.normal) >= PARALLEL_COSINE * np.linalg.norm(normal):
        return PlaneGrid.from_stack(source)
    return PlaneGrid(np.linalg.svd(normal[None])[2][1:], (OBLIQUE_PIXEL_MM, OBLIQUE_PIXEL_MM))


def _get_step_mm(centres: Points, grid: PlaneGrid, source: Stack) -> float:
    gaps_mm = compute_plane_gaps_mm(centres, grid.normal)
    is_regular = len(gaps_mm) > 1 and np.median(gaps_mm) < 1.5 * gaps_mm.min() <= 1.5 * MAX_INTERPOLATED_GAP_MM
    if not is_regular and is_on_source_slices(centres, grid.normal, source):
        return source.step_mm
    if not len(gaps_mm) or gaps_mm.min() > MAX_INTERPOLATED_GAP_MM:
        raise Abstention("its contours lie on too few planes to tell their thickness")
    return float(gaps_mm.sum() / (gaps_mm / gaps_mm.min()).round().sum())


def _fill_rings(rings: Sequence[Points]) -> NDArray[np.bool_]:
    """Fill `rings`, given as positive (column, row) coordinates, by the even-odd rule."""
    starts, ends = np.concatenate(rings), np.concatenate([np.roll(ring, -1, axis=0) for ring in rings])
    width, height = np.ceil(starts.max(axis=0)).astype(int) + 2
    inside = np.zeros((height, width), bool)
    for column_offset, row_offset in BOUNDARY_OFFSETS_PX:
        scanlines = np.arange(height)[:, None] + row_offset
        rows, edges = np.nonzero((starts[:, 1] < scanlines) != (ends[:, 1] < scanlines))
        start, delta = starts[edges], ends[edges] - starts[edges]
        columns = start[:, 0] + (rows + row_offset - start[:, 1]) * delta[:, 0] / delta[:, 1]
        crossings = np.zeros((height, width), int)
        np.add.at(crossings, (rows, np.ceil(columns - column_offset).astype(int)), 1)
        inside |= crossings.cumsum(axis=1) % 2 == 1
    # A part that is one pixel wide has no area when its contour runs through pixel centres.
    columns, rows = starts[np.abs(starts - starts.round()).max(axis=1) < 0.01].round().astype(int).T
    inside[rows, columns] = True
    return inside
