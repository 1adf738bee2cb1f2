"""Reading any part of a slide at any scale, whatever its format and whichever levels it has."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from threading import Lock

import cv2
import numpy as np

from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.slide import Slide
from gbm_cds.slide.arrays import Pixels
from gbm_cds.slide.io.files import has_pixels
from gbm_cds.slide.io.levels import LevelReader, open_dicom_level, open_image_level, open_tiff_levels
from gbm_cds.slide.io.pixel_spacing import SPACING_TOLERANCE, snap_to_power_of_two
from gbm_cds.slide.io.read_errors import translate_read_errors


class Pyramid(ExitStack):
    """Opens a level when it is first read. Colours are the scanner's: as in training, no ICC profile is applied."""

    def __init__(self, slide: Slide) -> None:
        super().__init__()
        self.slide = slide
        self._openers: dict[float, Callable[[], LevelReader]] = {}
        self._levels: dict[float, LevelReader] = {}
        self._open_lock = Lock()

    def read_region(self, column: int, row: int, side: int, side_px: int) -> Pixels:
        """A square of the finest level, reduced to `side_px`. It comes back smaller where the slide ends."""
        with translate_read_errors(Abstention("Its pixels can't be decoded; scan or export it again.")):
            downsample, level = self._get_level(side / side_px)
            left, top = min(round(column / downsample), level.width - 1), min(round(row / downsample), level.height - 1)
            level_side = max(1, round(side / downsample))
            pixels = level.read(left, top, min(level_side, level.width - left), min(level_side, level.height - top))
        if level_side == side_px:
            return pixels
        size = [max(1, round(length * side_px / level_side)) for length in pixels.shape[1::-1]]
        return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)

    def _get_level(self, target_downsample: float) -> tuple[float, LevelReader]:
        with self._open_lock:
            self._openers = self._openers or self._list_levels()
            downsample = max(
                (available for available in self._openers if available <= target_downsample * (1 + SPACING_TOLERANCE)),
                default=1,
            )
            if downsample not in self._levels:
                self._levels[downsample] = self._openers[downsample]()
            return downsample, self._levels[downsample]

    def _list_levels(self) -> dict[float, Callable[[], LevelReader]]:
        if not has_pixels(self.slide):
            raise FileNotFoundError("A slide's file has been deleted.")
        path = self.slide.levels[0].paths[0]
        if self.slide.format == "picture":
            return {1: partial(open_image_level, path)}
        if self.slide.format == "tiff":
            return {
                snap_to_power_of_two(downsample): opener for downsample, opener in open_tiff_levels(path, self).items()
            }
        return {
            snap_to_power_of_two(level.downsample): partial(open_dicom_level, level.paths, self)
            for level in self.slide.levels
        }
