"""Optical density, and the stain normalisation of Vahadane et al. (2016)."""

from dataclasses import dataclass

import cv2
import numpy as np

from gbm_cds.slide.arrays import Floats, Pixels

# Haematoxylin, eosin and DAB, of Ruifrok and Johnston (2001).
HED = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]], np.float32)
HED_FROM_DENSITY = np.linalg.inv(HED)
_DENSITY = -np.log(np.arange(1, 257, dtype=np.float32) / 256)

SPARSITY = 0.1  # the authors' lambda
GLASS_DENSITY = 0.15
SAMPLE_PIXELS = 20_000
ITERATION_COUNT = 50


def convert_to_density(pixels: Pixels) -> Floats:
    return _DENSITY[pixels]


def convert_to_pixels(densities: Floats) -> Pixels:
    return np.asarray(np.clip(256 * np.exp(-densities) - 0.5, 0, 255), np.uint8)


@dataclass(frozen=True)
class StainProfile:
    colours: Floats  # unit vectors of optical density: haematoxylin, then eosin
    strengths: Floats  # the 99th percentile of each concentration

    def normalise_patch(self, patch: Pixels) -> Pixels:
        """The same concentrations, in the target's colours and strengths."""
        concentrations = np.maximum(cv2.transform(convert_to_density(patch), np.linalg.pinv(self.colours).T), 0)
        recolour = TARGET_STAINS.colours * (TARGET_STAINS.strengths / self.strengths)[:, None]
        return convert_to_pixels(np.asarray(cv2.transform(concentrations, recolour.T), np.float32))


# The median of this method's estimates on 24 glioblastoma tiles at 20x.
TARGET_STAINS = StainProfile(
    np.array([[0.51, 0.78, 0.36], [0.29, 0.88, 0.38]], np.float32), np.array([2.62, 1.95], np.float32)
)


def estimate_stains(pixels: Pixels) -> StainProfile:
    """Sparse non-negative factorisation into two stains. With two atoms, coordinate descent needs no solver."""
    densities = convert_to_density(pixels.reshape(-1, 3))
    densities = densities[densities.max(axis=1) > GLASS_DENSITY]
    if not len(densities):
        return TARGET_STAINS
    densities = densities[:: max(1, len(densities) // SAMPLE_PIXELS)]
    colours = HED[:2] / np.linalg.norm(HED[:2], axis=1, keepdims=True)
    concentrations = np.zeros((len(densities), 2), np.float32)
    for _ in range(ITERATION_COUNT):
        for stain_index, counterstain_index in ((0, 1), (1, 0)) * 5:
            overlap = concentrations[:, counterstain_index] * (colours[counterstain_index] @ colours[stain_index])
            concentrations[:, stain_index] = np.maximum(densities @ colours[stain_index] - overlap - SPARSITY, 0)
        for stain_index, counterstain_index in ((0, 1), (1, 0)):
            update = np.maximum(
                concentrations[:, stain_index] @ densities
                - concentrations[:, stain_index] @ concentrations[:, counterstain_index] * colours[counterstain_index],
                0,
            )
            if update.any():
                colours[stain_index] = update / np.linalg.norm(update)
    colours = colours[np.argsort(-colours[:, 0])]  # haematoxylin absorbs more red
    strengths = np.percentile(densities @ np.linalg.pinv(colours), 99, axis=0)
    return StainProfile(colours, np.maximum(strengths, GLASS_DENSITY).astype(np.float32))
