"""Rasterise a pathologist's tumour annotation on the thumbnail grid."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.slide import Slide, TumourAnnotation
from gbm_cds.slide.arrays import Floats, Mask
from gbm_cds.slide.io.geojson import read_tumour_polygons
from gbm_cds.slide.io.read_errors import translate_read_errors
from gbm_cds.slide.preprocessing.tissue_mask import ThumbnailGrid

ELLIPSE_POINTS = 64

Polygon = list[Floats]  # the outer ring, then any holes, as (column, row) in the finest level


def rasterise_annotation(slide: Slide, grid: ThumbnailGrid) -> Mask:
    annotation = slide.outline
    assert annotation
    mask = np.zeros(grid.shape, np.uint8)
    unreadable = Abstention("The pathologist's outline on it can't be read; export the outline again.")
    with translate_read_errors(unreadable):
        if annotation.format == "segmentation":
            return _read_segmentation_mask(annotation, slide, grid)
        for polygon in (
            _read_dicom_polygons(annotation, slide)
            if annotation.format == "annotation"
            else read_tumour_polygons(Path(annotation.path))
        ):
            cv2.fillPoly(mask, [np.floor(ring / grid.downsample).astype(np.int32) for ring in polygon], 1)
    return mask > 0


def _read_dicom_polygons(annotation: TumourAnnotation, slide: Slide) -> Iterator[Polygon]:
    from highdicom.ann import annread

    annotations: Any = annread(annotation.path)
    space = annotations.AnnotationCoordinateType
    if space == "2D" and (
        annotations.get("PixelOriginInterpretation") == "FRAME"
        or annotations.ReferencedImageSequence[0].ReferencedSOPInstanceUID not in slide.instance_uids
    ):
        raise Abstention("Its outline is in the pixels of a reduced level or a frame; save it in slide coordinates.")
    for group in map(annotations.get_annotation_group, annotation.numbers):
        if group.GraphicType in ("POLYGON", "RECTANGLE", "ELLIPSE"):
            for points in group.get_graphic_data(space):
                ring = points[:, :2] if space == "2D" else _convert_to_pixels(slide, points[:, :2])
                yield [_sample_ellipse(ring) if group.GraphicType == "ELLIPSE" else ring]


def _sample_ellipse(axis_endpoints: Floats) -> Floats:
    """Return points on the ellipse whose axis_endpoints are those of the major axis, then those of the minor."""
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_POINTS)[:, None]
    return np.asarray(
        axis_endpoints.mean(0)
        + (
            np.cos(angles) * (axis_endpoints[1] - axis_endpoints[0])
            + np.sin(angles) * (axis_endpoints[3] - axis_endpoints[2])
        )
        / 2
    )


def _read_segmentation_mask(annotation: TumourAnnotation, slide: Slide, grid: ThumbnailGrid) -> Mask:
    """Frame by frame, since the whole of it at the finest level wouldn't fit in memory."""
    from highdicom.seg import segread
    from highdicom.spatial import iter_tiled_full_frame_data

    image: Any = segread(annotation.path, lazy_frame_retrieval=True)
    if image.get("DimensionOrganizationType") == "TILED_FULL":
        frames = [(number, x, y) for number, _, _, _, x, y, _ in iter_tiled_full_frame_data(image)]
    else:
        frames = [_get_frame_position(groups) for groups in image.PerFrameFunctionalGroupsSequence]
    row_spacing_mm, column_spacing_mm = image.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
    steps = np.reshape(image.ImageOrientationSlide, (2, 3))[:, :2] * [
        [float(column_spacing_mm)],
        [float(row_spacing_mm)],
    ]
    mask = np.zeros(grid.shape, np.uint8)
    is_label_map, threshold = image.SegmentationType == "LABELMAP", image.get("MaximumFractionalValue", 0) / 2
    for index, (number, x, y) in enumerate(frames, 1):
        if is_label_map or number in annotation.numbers:
            stored = image.get_stored_frame(index)
            inside = np.isin(stored, annotation.numbers) if is_label_map else stored > threshold
            origin, column_step, row_step = (
                _convert_to_pixels(slide, np.array([x, y]) + np.vstack([[0, 0], steps])) / grid.downsample
            )
            _paste_frame(mask, inside, origin, np.stack([column_step - origin, row_step - origin], axis=1))
    return mask > 0


def _get_frame_position(groups: Any) -> tuple[int | None, float, float]:
    position, segments = groups.PlanePositionSlideSequence[0], groups.get("SegmentIdentificationSequence")
    x, y = float(position.XOffsetInSlideCoordinateSystem), float(position.YOffsetInSlideCoordinateSystem)
    return segments[0].ReferencedSegmentNumber if segments else None, x, y


def _paste_frame(mask: Any, frame: Mask, origin: Floats, axes: Floats) -> None:
    """`origin` is the centre of the frame's first pixel on the grid, and `axes` are its two steps there."""
    height, width = frame.shape
    corners = origin + (np.array([[0, 0], [width, 0], [0, height], [width, height]]) - 0.5) @ axes.T
    left, top = np.maximum(np.floor(corners.min(axis=0)).astype(int), 0)
    right, bottom = np.maximum(np.ceil(corners.max(axis=0)).astype(int), 0)
    window = mask[top:bottom, left:right]
    if window.size and frame.any():
        affine = np.column_stack([axes, origin - 0.5 - (left, top)])
        window |= cv2.warpAffine(frame.astype(np.uint8), affine, window.shape[::-1], flags=cv2.INTER_NEAREST)


def _convert_to_pixels(slide: Slide, millimetres: Floats) -> Floats:
    origin, column_step, row_step = (
        np.array(slide.convert_to_millimetres(*point)) for point in ((0, 0), (1, 0), (0, 1))
    )
    return np.asarray((millimetres - origin) @ np.linalg.inv([column_step - origin, row_step - origin]))
