"""Readers of one pyramid level for each format. Their libraries are slow to import, so are imported lazily."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice, product
from threading import Lock

import numpy as np
from PIL import Image

from gbm_cds.domain.errors import Abstention
from gbm_cds.slide.arrays import Pixels
from gbm_cds.slide.io.colour_space import create_frame_decoder

TILE_CACHE_BYTES = 128 * 2**20
COLOUR_SAMPLE_TILES = 9


@dataclass(frozen=True)
class LevelReader:
    width: int
    height: int
    read: Callable[[int, int, int, int], Pixels]  # left, top, width and height, all within the level


def open_image_level(path: str) -> LevelReader:
    with Image.open(path) as image:
        pixels = np.asarray(image.convert("RGB"))
    return LevelReader(
        pixels.shape[1], pixels.shape[0], lambda x, y, width, height: pixels[y : y + height, x : x + width]
    )


def open_tiff_levels(path: str, exit_stack: ExitStack) -> dict[float, Callable[[], LevelReader]]:
    from tiffslide import TiffSlide

    slide = exit_stack.enter_context(TiffSlide(path))

    def read_region(level: int, x: int, y: int, width: int, height: int) -> Pixels:
        corner = [math.ceil(pixels * slide.level_downsamples[level]) for pixels in (x, y)]
        pixels = slide.read_region((corner[0], corner[1]), level, (width, height), as_array=True)
        if pixels.dtype != np.uint8 or pixels.shape[2] < 3:
            raise Abstention("It is not an 8-bit colour image.")
        return np.ascontiguousarray(pixels[..., :3], np.uint8)

    return {
        slide.level_downsamples[level]: partial(LevelReader, width, height, partial(read_region, level))
        for level, (width, height) in enumerate(slide.level_dimensions)
    }


def open_dicom_level(paths: Sequence[str], exit_stack: ExitStack) -> LevelReader:
    """wsidicom finds the frames. Each level is opened alone, so the pyramid's steps needn't be powers of two."""
    from wsidicom import WsiDicom
    from wsidicom.geometry import Point
    from wsidicom.instance.wsidicom_image_data import WsiDicomImageData

    dicom_slide = exit_stack.enter_context(WsiDicom.open(paths))
    image = dicom_slide.levels[0].default_instance.image_data
    assert isinstance(image, WsiDicomImageData)
    plane = (image.default_z, image.default_path)
    tile_width, tile_height = image.tile_size.width, image.tile_size.height
    read_lock = Lock()

    def read_frame(column: int, row: int) -> bytes | None:
        with read_lock:
            position = Point(column, row)
            return None if image.is_sparse(position, *plane) else image.get_encoded_tile(position, *plane)

    column_count, row_count = image.tiled_size.width, image.tiled_size.height
    positions = (
        divmod(int(index), row_count) for index in np.random.default_rng(0).permutation(column_count * row_count)
    )
    sample = list(islice(filter(None, (read_frame(*position) for position in positions)), COLOUR_SAMPLE_TILES))
    decode = create_frame_decoder(image.transfer_syntax, image.decoder.decode, sample)

    @lru_cache(maxsize=max(4, TILE_CACHE_BYTES // (3 * tile_width * tile_height)))
    def decode_tile(column: int, row: int) -> Pixels:
        encoded = read_frame(column, row)
        return decode(encoded) if encoded else image.blank_tile

    def read_region(x: int, y: int, width: int, height: int) -> Pixels:
        pixels = np.empty((height, width, 3), np.uint8)
        rows = range(y // tile_height, math.ceil((y + height) / tile_height))
        for row, column in product(rows, range(x // tile_width, math.ceil((x + width) / tile_width))):
            left, top = column * tile_width - x, row * tile_height - y
            part = decode_tile(column, row)[max(0, -top) : height - top, max(0, -left) : width - left]
            pixels[max(0, top) : top + tile_height, max(0, left) : left + tile_width] = part
        return pixels

    exit_stack.callback(decode_tile.cache_clear)
    return LevelReader(image.image_size.width, image.image_size.height, read_region)
