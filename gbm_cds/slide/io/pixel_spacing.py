"""Validate a slide's pixel spacing, and compare it with the spacing that a model requires."""

import math

from gbm_cds.domain.errors import Abstention

MIN_MICRONS_PER_PIXEL = 0.05  # finer than any light microscope samples
MAX_SLIDE_EXTENT_MM = 110
# Scanners' "20x" runs from 0.46 to 0.55 µm, so a slide may be enlarged this much.
MAX_UPSAMPLING = 1.15
# Within this fraction of the target spacing, pixels are taken as they are rather than resampled.
SPACING_TOLERANCE = 0.03


def check_scale(spacing: tuple[float, float] | None, width: int, height: int) -> float:
    """Return the microns per pixel. Raises if spacing is missing, not square or implausible for width and height."""
    if not spacing or min(spacing) <= 0:
        raise Abstention("It doesn't state its pixel size; convert it again with the scanner's spacing.")
    if abs(spacing[0] / spacing[1] - 1) > SPACING_TOLERANCE:
        raise Abstention(f"Its pixels are not square ({spacing[1]:.3g} by {spacing[0]:.3g} µm).")
    if spacing[1] < MIN_MICRONS_PER_PIXEL or max(width, height) * spacing[1] / 1000 > MAX_SLIDE_EXTENT_MM:
        raise Abstention(f"Its pixel size, {spacing[1]:.3g} µm, can't be right; check the converter's settings.")
    return spacing[1]


def is_resolution_sufficient(scanned_microns: float, required_microns: float) -> bool:
    return scanned_microns <= required_microns * MAX_UPSAMPLING


def snap_to_power_of_two(downsample: float) -> float:
    nearest = float(2 ** round(math.log2(downsample)))
    return nearest if abs(downsample / nearest - 1) <= SPACING_TOLERANCE else downsample
