"""Patch statistics: colour, sharpness and nuclear density."""

from dataclasses import dataclass

import cv2
import numpy as np

from gbm_cds.slide.arrays import Floats, Pixels


@dataclass(frozen=True)
class NucleusSettings:
    sigma_microns: float = 2.4  # of a nucleus about 7 µm across
    contrast: float = 0.08  # the minimum optical density in red by which it stands out at that scale


NUCLEUS = NucleusSettings()


def measure_colour(patch: Pixels) -> Floats:
    """Return the mean and standard deviation of red, green and blue."""
    return np.concatenate(cv2.meanStdDev(patch)).ravel().astype(np.float32)


def measure_sharpness(patch: Pixels) -> float:
    """The finest detail's amplitude over that of the next octave, which neither stain nor cell count moves much."""
    grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = cv2.GaussianBlur(grey, (0, 0), 1), cv2.GaussianBlur(grey, (0, 0), 2)
    return float(np.std(grey - fine) / (np.std(fine - coarse) + 0.5))


def measure_nuclei_per_mm2(patch: Pixels, microns_per_pixel: float) -> float:
    """Dark spots in the red channel, where haematoxylin absorbs and eosin and blood hardly do."""
    absorbed = -np.log((patch[..., 0].astype(np.float32) + 1) / 256)
    sigma = NUCLEUS.sigma_microns / microns_per_pixel
    spots = cv2.GaussianBlur(absorbed, (0, 0), sigma) - cv2.GaussianBlur(absorbed, (0, 0), 2 * sigma)
    peaks = (spots == cv2.dilate(spots, np.ones((3, 3), np.uint8))) & (spots > NUCLEUS.contrast)
    return float(peaks.sum() / (peaks.size * (microns_per_pixel / 1000) ** 2))
