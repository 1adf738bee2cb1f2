"""Detect whether a slide's frames hold RGB or YCbCr. Headers are often wrong about it, in both directions."""

from collections.abc import Callable, Sequence

import cv2
import imagecodecs
import numpy as np
from pydicom.uid import JPEGBaseline8Bit

from gbm_cds.slide.arrays import Pixels

FrameDecoder = Callable[[bytes], Pixels]


def create_frame_decoder(transfer_syntax: str, decode: FrameDecoder, sample_frames: Sequence[bytes]) -> FrameDecoder:
    """Return a decoder that yields RGB. `decode` undoes a transform that the stream declares, but for JPEG it would
    trust the header.
    """
    if transfer_syntax == JPEGBaseline8Bit:
        colour_space = "YCbCr" if is_ycbcr([_decode_jpeg(frame, "RGB") for frame in sample_frames]) else "RGB"
        return lambda frame: _decode_jpeg(frame, colour_space)
    if is_ycbcr([decode(frame) for frame in sample_frames]):
        return lambda frame: np.asarray(cv2.cvtColor(decode(frame)[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), np.uint8)
    return decode


def is_ycbcr(tiles: Sequence[Pixels]) -> bool:
    """Return whether tiles hold YCbCr.

    Brightness varies all of R, G and B, but only Y; the background has Cb and Cr of 128.
    """
    channels = np.concatenate([tile[::2, ::2].reshape(-1, 3) for tile in tiles]).astype(np.float32)
    near_neutral = np.abs(channels[:, 1] - 128).mean() < 45
    flat = channels[:, 1].std() < 0.5 * channels[:, 0].std() + 2
    return bool(near_neutral and flat)


def _decode_jpeg(frame: bytes, colour_space: str) -> Pixels:
    return np.asarray(imagecodecs.jpeg8_decode(frame, colorspace=colour_space, outcolorspace="RGB"), np.uint8)
