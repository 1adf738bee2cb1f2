"""Read the segments of a binary, fractional or label map DICOM SEG."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from gbm_cds.dicom.frames import get_frame_value
from gbm_cds.dicom.pixels import decode_frames
from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.stack import Stack
from gbm_cds.mri.io.planar_masks import (
    PlanarMask,
    PlaneGrid,
    Points,
    compute_plane_gaps_mm,
    is_on_source_slices,
    stack_planar_masks,
)
from gbm_cds.mri.io.stacking import DIRECTION_TOLERANCE, MAX_VOXELS

# Relative difference below which a stated slice spacing agrees with the frame positions.
SPACING_TOLERANCE = 0.02
ORIGIN_TOLERANCE_MM = 0.1


def read_segments(dataset: Dataset, numbers: Sequence[int], source: Stack) -> list[sitk.Image | None]:
    """Return a mask for each of the segment `numbers`, or None for a segment without a voxel.

    Geometry comes from the frame positions, since editors write placeholder spacings.
    """
    frames = range(1, len(dataset.get("PerFrameFunctionalGroupsSequence", ())) + 1)
    if not frames or len(frames) != int(dataset.get("NumberOfFrames") or 1):
        raise Abstention("it doesn't describe each of its frames")
    if len(frames) * dataset.Rows * dataset.Columns > 2 * MAX_VOXELS:
        raise Abstention(f"it has more than {2 * MAX_VOXELS:,} pixels")
    positions = np.array([_get_position(dataset, frame, source) for frame in frames], float)
    grid = _get_plane_grid(dataset, positions, source)
    step_mm = _get_step_mm(dataset, positions, grid, source)
    kind = dataset.get("SegmentationType")
    threshold = (dataset.get("MaximumFractionalValue") or 1) / 2 if kind == "FRACTIONAL" else 0.5
    masks: dict[int, list[PlanarMask]] = {number: [] for number in numbers}
    for frame, position, pixels in zip(frames, positions, decode_frames(dataset), strict=True):
        frame_number = get_frame_value(dataset, frame, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
        if kind != "LABELMAP" and frame_number is None and len(dataset.SegmentSequence) > 1:
            raise Abstention(f"its frame {frame} names no segment")
        for number in numbers if kind == "LABELMAP" or frame_number is None else {frame_number} & masks.keys():
            if (inside := pixels == number if kind == "LABELMAP" else pixels >= threshold).any():
                masks[number].append(PlanarMask(position, inside))
    return [stack_planar_masks(masks[number], grid, step_mm) if masks[number] else None for number in numbers]


def _get_position(dataset: Dataset, frame: int, source: Stack) -> Sequence[float]:
    """Return the frame's Image Position (Patient), or else that of the source image that the frame refers to."""
    if len(position := get_frame_value(dataset, frame, "PlanePositionSequence", "ImagePositionPatient") or ()) == 3:
        return list(position)
    for reference in get_frame_value(dataset, frame, "DerivationImageSequence", "SourceImageSequence") or ():
        for image in source.slices:
            is_same_frame = image.plane.frame in (None, reference.get("ReferencedFrameNumber"))
            if image.uid == reference.get("ReferencedSOPInstanceUID") and is_same_frame:
                return image.plane.position
    raise Abstention(f"its frame {frame} has no position")


def _get_plane_grid(dataset: Dataset, positions: Points, source: Stack) -> PlaneGrid:
    """Return the grid of `source` if the frames have its matrix, orientation and origins; else the stated grid."""
    source_grid = PlaneGrid.from_stack(source)
    orientation = get_frame_value(dataset, 1, "PlaneOrientationSequence", "ImageOrientationPatient") or ()
    axes = np.array(orientation, float).reshape(2, 3) if len(orientation) == 6 else source_grid.axes
    in_plane_offsets_mm = (positions - source.slices[0].plane.position) @ source_grid.axes.T
    if (
        (dataset.Rows, dataset.Columns) == (source.rows, source.columns)
        and np.abs(axes - source_grid.axes).max() < DIRECTION_TOLERANCE
        and np.abs(in_plane_offsets_mm).max() < ORIGIN_TOLERANCE_MM
    ):
        return source_grid
    spacing_mm = np.array(get_frame_value(dataset, 1, "PixelMeasuresSequence", "PixelSpacing") or (), float, ndmin=1)
    if len(spacing_mm) != 2 or min(spacing_mm) <= 0 or not np.allclose(axes @ axes.T, np.eye(2), atol=0.01):
        raise Abstention("its pixel spacing or orientation is missing or impossible")
    return PlaneGrid(axes, (float(spacing_mm[1]), float(spacing_mm[0])))


def _get_step_mm(dataset: Dataset, positions: Points, grid: PlaneGrid, source: Stack) -> float:
    """Return the slice spacing. Empty frames may be omitted, so the smallest gap can be a multiple of it."""
    gaps_mm = compute_plane_gaps_mm(positions, grid.normal)
    stated_mm = abs(
        float(
            get_frame_value(dataset, 1, "PixelMeasuresSequence", "SpacingBetweenSlices")
            or get_frame_value(dataset, 1, "PixelMeasuresSequence", "SliceThickness")
            or 0
        )
    )
    if len(gaps_mm) and abs(stated_mm / gaps_mm.min() - 1) < SPACING_TOLERANCE:
        return float(gaps_mm.sum() / (gaps_mm / gaps_mm.min()).round().sum())
    if is_on_source_slices(positions, grid.normal, source):
        return source.step_mm
    return float(gaps_mm.min()) if len(gaps_mm) else stated_mm or source.step_mm
