"""Decode pixel data. This module is also a pydicom decoder plugin for 12-bit JPEG Extended."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.pixels import get_decoder, iter_pixels
from pydicom.uid import JPEGExtended12Bit

from gbm_cds.domain.errors import InvalidInputError

DECODER_DEPENDENCIES = {JPEGExtended12Bit: ("imagecodecs",)}


def decode_frames(dataset: Dataset, indices: Sequence[int] | None = None) -> Iterator[np.ndarray]:
    """Yield the stored values of the frames at the zero-based `indices`, or of all frames."""
    is_extended = dataset.file_meta.TransferSyntaxUID == JPEGExtended12Bit
    # pydicom raises AttributeError for a missing Image Pixel attribute, and StopIteration for a missing fragment.
    try:
        if dataset.get("BitsAllocated") == 1:  # frames are not byte-aligned, which only the whole-array path handles
            frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
            yield from frames if indices is None else frames[list(indices)]
        else:
            yield from iter_pixels(dataset, indices=indices, decoding_plugin="imagecodecs" if is_extended else "")
    except (ValueError, RuntimeError, AttributeError, StopIteration) as error:
        raise InvalidInputError("its pixel data is damaged and can't be decoded") from error


def is_available(uid: str) -> bool:
    return uid in DECODER_DEPENDENCIES


def decode_jpeg_frame(source: bytes, runner: Any) -> bytes:
    import imagecodecs

    pixels = imagecodecs.jpeg8_decode(source)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return bytes(pixels)


get_decoder(JPEGExtended12Bit).add_plugin("imagecodecs", (__name__, "decode_jpeg_frame"))
