"""Method A's three filters for patches that hold no tissue, a fourth for ink, and the colours of H&E."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from gbm_cds.slide.arrays import Mask, Pixels
from gbm_cds.slide.preprocessing.stain_normalisation import HED_FROM_DENSITY, convert_to_density

FILTER_NAMES = ("white_or_black", "glass", "no_eosin", "ink")
SAMPLE_SIDE_PX = 64  # fractions are measured on a lattice of about this many pixels a side


@dataclass(frozen=True)
class CurationSettings:
    white: int = 230
    black: int = 25
    white_or_black_fraction: float = 0.6
    glass_saturation: int = 25
    glass_value: int = 230
    glass_fraction: float = 0.95
    # The paper gives no scale. On this one, its 50 is an optical density of 0.02, which pale tissue exceeds.
    eosin_scale: float = 2500
    eosin: int = 50
    no_eosin_fraction: float = 0.8
    # Not in the paper, whose eosin rule passes red pen and any pen that covers less than most of a patch.
    green_or_blue_fraction: float = 0.04
    red_fraction: float = 0.15
    dark_value: int = 60
    dark_fraction: float = 0.3
    routine_hue_fraction: float = 0.5


CURATION = CurationSettings()


def get_rejection_reason(patch: Pixels, ink_filter: bool = True) -> str | None:
    """Return the name of the first filter that rejects patch, or None."""
    return get_rejection_reasons([patch], ink_filter)[0]


def get_rejection_reasons(patches: Sequence[Pixels], ink_filter: bool = True) -> list[str | None]:
    """Return `get_rejection_reason` of each of `patches`, which have one size, in a few array operations."""
    step = max(1, min(patches[0].shape[:2]) // SAMPLE_SIDE_PX)
    samples = np.stack([patch[::step, ::step] for patch in patches]).reshape(len(patches), -1, 3)
    red, green, blue = np.moveaxis(samples, -1, 0)
    hue, saturation, value = _convert_to_hsv(samples.reshape(-1, 3)).reshape(3, len(patches), -1)
    white = np.minimum(np.minimum(red, green), blue) >= CURATION.white
    glass = (saturation <= CURATION.glass_saturation) & (value >= CURATION.glass_value)
    eosin = convert_to_density(samples) @ HED_FROM_DENSITY[:, 1] * CURATION.eosin_scale
    covered_counts = (~glass).sum(axis=1)
    red_ink = ((hue >= 172) | (hue < 8)) & (saturation > 150)
    is_inked = (
        (_is_green_or_blue(hue, saturation).sum(axis=1) > CURATION.green_or_blue_fraction * covered_counts)
        | (red_ink.sum(axis=1) > CURATION.red_fraction * covered_counts)
        | ((value < CURATION.dark_value).sum(axis=1) > CURATION.dark_fraction * covered_counts)
    )
    rejections = [  # in the order of FILTER_NAMES
        (white | (value <= CURATION.black)).mean(axis=1) > CURATION.white_or_black_fraction,
        glass.mean(axis=1) > CURATION.glass_fraction,
        (eosin <= CURATION.eosin).mean(axis=1) > CURATION.no_eosin_fraction,
        is_inked & ink_filter,
    ]
    return [FILTER_NAMES[row.argmax()] if row.any() else None for row in np.column_stack(rejections)]


def has_routine_colours(tissue_pixels: Pixels) -> bool:
    """H&E runs from violet through pink to red. An immunostain is brown on pale blue."""
    hue, saturation, _ = _convert_to_hsv(tissue_pixels[:: max(1, len(tissue_pixels) // 100_000)])
    stained = (saturation > CURATION.glass_saturation) & ~_is_green_or_blue(hue, saturation)
    routine = stained & ((hue >= 125) | (hue < 8))
    return bool(routine.sum() > CURATION.routine_hue_fraction * stained.sum())


def _is_green_or_blue(hue: Pixels, saturation: Pixels) -> Mask:
    """Return the mask of green or blue ink. The saturation threshold rises as hue approaches haematoxylin's violet."""
    return (hue > 25) & (
        ((hue < 108) & (saturation > 40)) | ((hue < 118) & (saturation > 60)) | ((hue < 128) & (saturation > 140))
    )


def _convert_to_hsv(pixels: Pixels) -> Pixels:
    """Return hue, saturation and value as three rows.

    OpenCV's hue is half the angle: green is 60, blue 120 and red 0 or 180.
    """
    return np.asarray(cv2.cvtColor(np.ascontiguousarray(pixels)[None], cv2.COLOR_RGB2HSV)[0].T, np.uint8)
