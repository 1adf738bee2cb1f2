"""The thumbnail, the tissue on it, and the patches that cover that tissue."""

import math
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from gbm_cds.domain.slide import Slide
from gbm_cds.slide.arrays import Floats, Integers, Mask, Pixels
from gbm_cds.slide.io.pyramid import Pyramid


@dataclass(frozen=True)
class TissueSettings:
    microns_per_pixel: float = 8  # method A's 16x downsampling of a 20x scan
    # Of the thumbnail's longer side: a small region is still worth looking at, and a huge slide fits in memory.
    side_px: tuple[int, int] = (512, 4096)
    saturation: int = 12
    median_px: int = 7
    closing_px: int = 5
    min_tissue_fraction: float = 0.25  # a patch with less tissue isn't read
    # A patch that overhangs the slide's edge is completed by mirroring, if this much of each side is real.
    min_inside_fraction: float = 0.75


TISSUE = TissueSettings()
READ_SIDE_PX = 4096  # of the finest level, so that a slide with no pyramid is never whole in memory


@dataclass(frozen=True)
class ThumbnailGrid:
    """The thumbnail's pixels, on which every mask and map of a slide lies."""

    downsample: int
    shape: tuple[int, int]
    pixel_mm2: float

    @classmethod
    def from_slide(cls, slide: Slide) -> ThumbnailGrid:
        longer_side, (min_side, max_side) = max(slide.width, slide.height), TISSUE.side_px
        power = round(math.log2(TISSUE.microns_per_pixel / slide.microns_per_pixel))
        power = max(
            0, math.ceil(math.log2(longer_side / max_side)), min(power, math.floor(math.log2(longer_side / min_side)))
        )
        step = 2**power
        shape = math.ceil(slide.height / step), math.ceil(slide.width / step)
        return cls(step, shape, (step * slide.microns_per_pixel / 1000) ** 2)

    def compute_area_mm2(self, mask: Mask) -> float:
        return float(np.count_nonzero(mask) * self.pixel_mm2)

    def rasterise_patches(self, corners: Integers, side: int, values: Pixels | None = None) -> Pixels:
        """Each patch filled with its value, or with 1."""
        canvas = np.zeros(self.shape, np.uint8)
        for index, (left, top, right, bottom) in enumerate(zip(*self._compute_boxes(corners, side), strict=True)):
            canvas[top:bottom, left:right] = 1 if values is None else values[index]
        return canvas

    def compute_overlap_fractions(self, mask: Mask, corners: Integers, side: int) -> Floats:
        """Return the fraction of each patch that lies in mask."""
        left, top, right, bottom = self._compute_boxes(corners, side)
        sums = cv2.integral(mask.view(np.uint8))
        inside = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return np.asarray(inside / ((right - left) * (bottom - top)))

    def _compute_boxes(self, corners: Integers, side: int) -> tuple[Integers, Integers, Integers, Integers]:
        limit = np.array(self.shape[::-1])
        start = np.minimum(np.rint(corners / self.downsample).astype(int), limit - 1)
        end = np.clip(np.rint((corners + side) / self.downsample).astype(int), start + 1, limit)
        return start[:, 0], start[:, 1], end[:, 0], end[:, 1]


def read_thumbnail(pyramid: Pyramid, grid: ThumbnailGrid) -> Pixels:
    thumbnail = np.full((*grid.shape, 3), 255, np.uint8)
    step = READ_SIDE_PX // grid.downsample
    for top, left in product(range(0, grid.shape[0], step), range(0, grid.shape[1], step)):
        part = pyramid.read_region(left * grid.downsample, top * grid.downsample, READ_SIDE_PX, step)
        part = part[: grid.shape[0] - top, : grid.shape[1] - left]
        thumbnail[top : top + part.shape[0], left : left + part.shape[1]] = part
    return thumbnail


def find_tissue(thumbnail: Pixels) -> Mask:
    saturation = np.ascontiguousarray(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2HSV)[..., 1])
    stained = (cv2.medianBlur(saturation, TISSUE.median_px) > TISSUE.saturation).astype(np.uint8)
    return np.asarray(cv2.morphologyEx(stained, cv2.MORPH_CLOSE, np.ones((TISSUE.closing_px,) * 2, np.uint8)) > 0)


def find_patch_corners(slide: Slide, grid: ThumbnailGrid, tissue: Mask, side: int) -> Integers:
    """(column, row) of each patch with tissue."""
    needed = math.ceil(side * TISSUE.min_inside_fraction)
    columns, rows = (np.arange(0, length - needed + 1, side) for length in (slide.width, slide.height))
    corners = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
    return corners[grid.compute_overlap_fractions(tissue, corners, side) >= TISSUE.min_tissue_fraction]
