"""Random stain, orientation and sharpness augmentation, so that a model cannot learn the hospital from its stain."""

import cv2
import numpy as np

from gbm_cds.slide.arrays import Pixels
from gbm_cds.slide.preprocessing.stain_normalisation import HED, HED_FROM_DENSITY, convert_to_density, convert_to_pixels

DENSITY_SCALE_RANGE = (0.4, 1.4)  # times the optical density; TCGA's regions are darker than most scans
STAIN_AMOUNT, STAIN_COLOUR = 0.25, 0.08  # standard deviations of a logarithm
SHARPENING_RANGE = (-0.7, 0.4)  # below 0 it softens, as a pyramid's resampling does


def randomise_orientation(patch: Pixels, rng: np.random.Generator) -> Pixels:
    """Return patch in one of its eight rotations and reflections."""
    return np.ascontiguousarray(np.rot90(patch, int(rng.integers(4)))[:: rng.choice([1, -1])])


def augment_stain(patch: Pixels, rng: np.random.Generator) -> Pixels:
    amounts = np.exp(rng.uniform(*np.log(DENSITY_SCALE_RANGE)) + rng.normal(0, STAIN_AMOUNT, (3, 1)))
    mixing = HED_FROM_DENSITY @ (amounts * HED * np.exp(rng.normal(0, STAIN_COLOUR, (3, 3))))
    stained = convert_to_pixels(
        np.asarray(cv2.transform(convert_to_density(randomise_orientation(patch, rng)), mixing.T), np.float32)
    )
    sharpening = rng.uniform(*SHARPENING_RANGE)
    return np.asarray(cv2.addWeighted(stained, 1 + sharpening, cv2.GaussianBlur(stained, (0, 0), 0.8), -sharpening, 0))
