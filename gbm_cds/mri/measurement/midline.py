"""Estimate the mid-sagittal plane, since a head is seldom aligned with the scanner's axes."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage, optimize

from gbm_cds.mri.preprocessing.resampling import Mask, Voxels, compute_positions_mm

SAMPLE_POINT_COUNT = 3000
ROTATION_RADIUS_MM = 60  # tilts are searched as arcs at this radius, so that all parameters are in millimetres
INITIAL_TILTS_MM = (-30, -20, -10, 0, 10, 20, 30)


@dataclass(frozen=True)
class Midline:
    point: NDArray[np.float64]
    leftward: NDArray[np.float64]

    def compute_distances_mm(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Positive on the patient's left."""
        return np.asarray((points - self.point) @ self.leftward, np.float64)

    def reflect_points(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        return points - 2 * self.compute_distances_mm(points)[:, None] * self.leftward


def find_midline(flair: Voxels, brain: Mask, grid: sitk.Image) -> Midline:
    """The plane about which the brain is most nearly its own mirror image."""
    # Capped at ordinary tissue, so that a bright tumour doesn't pull the plane through itself.
    tissue = ndimage.gaussian_filter(np.minimum(flair, np.median(flair[brain])) * brain, 1.0)
    inside = np.argwhere(brain)
    indices = inside[:: max(len(inside) // SAMPLE_POINT_COUNT, 1)]
    points, values = compute_positions_mm(grid, indices), tissue[tuple(indices.T)]
    centre = points.mean(axis=0)
    to_index = np.linalg.inv(np.reshape(grid.GetDirection(), (3, 3)) * grid.GetSpacing())[::-1]

    def build_plane(parameters: NDArray[np.float64]) -> Midline:
        normal = np.array([ROTATION_RADIUS_MM, parameters[0], parameters[1]])
        normal /= np.linalg.norm(normal)
        return Midline(centre + parameters[2] * normal, normal)

    def compute_asymmetry(parameters: NDArray[np.float64]) -> float:
        opposite = to_index @ (build_plane(parameters).reflect_points(points) - grid.GetOrigin()).T
        return float(np.mean((ndimage.map_coordinates(tissue, opposite, order=1) - values) ** 2))

    start = min((np.array([*tilts, 0.0]) for tilts in product(INITIAL_TILTS_MM, repeat=2)), key=compute_asymmetry)
    options = {"initial_simplex": start + 4 * np.eye(4, 3), "xatol": 0.2, "fatol": np.inf}
    return build_plane(optimize.minimize(compute_asymmetry, start, method="Nelder-Mead", options=options).x)
