"""A simulated head, drawn from formulas. It shows that the machinery works, and nothing about accuracy.

Coordinates are the patient's, in millimetres from the middle of the brain: x to the left, y to the back, z up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from gbm_cds.domain.sequences import SEQUENCES, SequenceName

ScalarField = NDArray[np.float32]
Vector = tuple[float, float, float]

SPACING_MM = 1.25
SHAPE = (144, 176, 144)
# Signal on T1, T1 with contrast, T2 and FLAIR.
SIGNAL = {
    "air": (0, 0, 0, 0),
    "fat": (980, 1000, 520, 620),
    "muscle": (340, 380, 170, 230),
    "bone": (60, 60, 50, 40),
    "marrow": (520, 540, 300, 330),
    "fluid": (130, 130, 1000, 70),
    "grey": (400, 410, 470, 480),
    "white": (540, 545, 330, 385),
    "vessel": (300, 950, 100, 150),
    "oedema": (400, 405, 720, 790),
    "enhancing": (370, 960, 620, 700),
    "necrosis": (230, 240, 900, 560),
}
LABEL = {name: number for number, name in enumerate(SIGNAL)}
Z, Y, X = np.meshgrid(
    *((np.arange(side, dtype=np.float32) - (side - 1) / 2) * SPACING_MM for side in SHAPE), indexing="ij", sparse=True
)


@dataclass(frozen=True)
class SimulatedTumour:
    centre: Vector
    radius_mm: float
    enhancing: bool = True
    necrotic: bool = True


@dataclass(frozen=True)
class HeadPhantom:
    tissues: NDArray[np.uint8]

    @classmethod
    def create_with_tumours(
        cls, *tumours: SimulatedTumour, cavities: Sequence[tuple[Vector, float]] = ()
    ) -> HeadPhantom:
        """`cavities` are filled with fluid, and given by centre and radius in millimetres."""
        tissues = _draw_anatomy().copy()
        brain = np.isin(tissues, (LABEL["grey"], LABEL["white"])) | (_compute_depth_mm() > 3) & (
            _compute_depth_mm() < 26
        )
        for tumour in tumours:
            size = tumour.radius_mm
            distance = _compute_ellipsoid_distance(
                tumour.centre, (0.9 * size, 1.15 * size, 0.95 * size)
            ) + 0.07 * _generate_noise(3, 7)
            tissues[(distance < 1) & brain] = LABEL["oedema"]
            if tumour.enhancing:
                core = distance + 0.035 * _generate_noise(4, 3)
                tissues[(core < 0.68) & brain] = LABEL["enhancing"]
                if tumour.necrotic:
                    tissues[(core + 0.04 * _generate_noise(5, 2.5) < 0.48) & brain] = LABEL["necrosis"]
        for centre, radius_mm in cavities:
            distance = _compute_ellipsoid_distance(centre, (radius_mm, radius_mm, radius_mm))
            tissues[(distance + 0.07 * _generate_noise(3, 7) < 1) & brain] = LABEL["fluid"]
        return cls(tissues)

    def get_segmentation(self) -> sitk.Image:
        return _create_image((self.tissues >= LABEL["oedema"]).astype(np.uint8))

    def simulate_sequence(self, sequence: SequenceName) -> sitk.Image:
        signal = np.array([values[SEQUENCES.index(sequence)] for values in SIGNAL.values()], np.float32)
        texture = 1 + 0.025 * _generate_noise(6, 2.5) + 0.025 * _generate_noise(7, 30)
        return _create_image(ndimage.gaussian_filter(signal[self.tissues] * texture, 0.6))


def _create_image(voxels: NDArray[np.generic]) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing([SPACING_MM] * 3)
    image.SetOrigin([float(axis.min()) for axis in (X, Y, Z)])
    return image


@cache
def _generate_noise(seed: int, scale_mm: float) -> ScalarField:
    """Return a smooth random field with correlation length `scale_mm` and a standard deviation of 1."""
    knots = [round(side * SPACING_MM / scale_mm / 2) + 2 for side in SHAPE]
    field = np.random.default_rng(seed).standard_normal(knots, np.float32)
    for axis, side in enumerate(SHAPE):
        weights = np.exp(-2 * (np.linspace(0.5, knots[axis] - 1.5, side)[:, None] - np.arange(knots[axis])) ** 2)
        field = np.moveaxis(np.tensordot(weights.astype(np.float32), field, (1, axis)), 0, axis)
    smooth: ScalarField = np.ascontiguousarray(field / field.std())
    return smooth


def _compute_ellipsoid_distance(centre: Vector, radii: Vector, x: ScalarField = X) -> ScalarField:
    """Return the normalised distance from `centre`: 1 on the surface of the ellipsoid with `radii`."""
    squares = (((axis - at) / radius) ** 2 for axis, at, radius in zip((x, Y, Z), centre, radii, strict=True))
    distance: ScalarField = np.sqrt(np.asarray(sum(squares)))
    return distance


@cache
def _compute_depth_mm() -> ScalarField:
    """Return each voxel's approximate depth below the brain surface."""
    side = np.abs(X)
    cerebrum = (1 - _compute_ellipsoid_distance((0, 0, 8), (66, 84, 62), X * (1 - Y / 900))) * 66
    cerebrum = np.minimum(cerebrum, Z + 14 + 0.16 * np.clip(Y + 60, 0, 90))
    temporal = (1 - _compute_ellipsoid_distance((40, -2, -22), (23, 46, 22), side)) * 23
    cerebellum = (1 - _compute_ellipsoid_distance((0, 44, -40), (50, 31, 24))) * 26
    stem = (1 - _compute_ellipsoid_distance((0, 10, -36), (14, 15, 40))) * 14
    depth: ScalarField = ndimage.gaussian_filter(
        np.maximum(np.maximum(cerebrum, temporal), np.maximum(cerebellum, stem)), 2
    )
    return depth


@cache
def _draw_anatomy() -> NDArray[np.uint8]:
    depth, side = _compute_depth_mm(), np.abs(X)
    outside = ndimage.distance_transform_edt(depth[::2, ::2, ::2] < 0, 2 * SPACING_MM).astype(np.float32)
    outside = ndimage.gaussian_filter(outside.repeat(2, 0).repeat(2, 1).repeat(2, 2), 1.5)
    face = np.minimum(
        _compute_ellipsoid_distance((0, -38, -50), (58, 54, 55)),
        _compute_ellipsoid_distance((0, 22, -75), (62, 62, 60)),
    )
    folds = _generate_noise(1, 4.5)
    slope = np.sqrt(sum(np.square(change) for change in np.gradient(folds, SPACING_MM)))
    # The distance to the nearest sulcus, which closes as it goes deeper.
    sulcus = np.abs(folds) / (slope + 0.03) + np.clip(depth - 11, 0, None) / 2.5
    callosum = _compute_ellipsoid_distance((0, 0, 6), (60, 44, 26))
    fissure = np.where((callosum > 1) & (Z > -18), side, 9)
    surface = np.minimum(np.minimum(sulcus + 0.3, fissure), depth)
    horn = _compute_ellipsoid_distance((0, 2, 0), (6.5, 38, 22), side - 7 - Y**2 / 130)
    ventricles = (horn < 1) & (_compute_ellipsoid_distance((0, 0, -6), (40, 23, 19)) > 1) & (Z > -2)
    eyes = _compute_ellipsoid_distance((31, -70, -34), (12, 12, 12), side)
    layers = {
        "fat": (outside < 14) | (face < 1),
        "muscle": (outside < 10.5) | (face + 0.04 * _generate_noise(2, 4) < 0.88),
        "bone": outside < 9,
        "marrow": np.abs(outside - 5.7) < 0.9,
        "fluid": (outside < 2.5) | (eyes < 1),
        "grey": surface > 0.9,
        "white": surface > 3.3,
    }
    tissues = np.zeros(SHAPE, np.uint8)
    for name, inside in layers.items():
        tissues[inside] = LABEL[name]
    for centre, radii in (((11, 9, 0), (9, 15, 10)), ((25, -10, -1), (5.5, 16, 10)), ((13, -20, 4), (5, 8, 9))):
        tissues[_compute_ellipsoid_distance(centre, radii, side) < 1] = LABEL["grey"]
    tissues[ventricles | (_compute_ellipsoid_distance((0, 2, -2), (2, 13, 10)) < 1)] = LABEL["fluid"]
    tissues[(side < 3.5) & (np.abs(depth) < 2.5) & (Z + Y > 0) & (Z > -15)] = LABEL["vessel"]
    return tissues
