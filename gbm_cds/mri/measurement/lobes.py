"""The lobes that a lesion lies in, from an atlas that is fitted to the brain's outline."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from gbm_cds.domain.lesion import LOBES, Lobe
from gbm_cds.mri.measurement.midline import Midline
from gbm_cds.mri.preprocessing.resampling import Mask, compute_positions_mm

type Points = NDArray[np.float64]

ATLAS_PATH = Path(__file__).parents[1] / "atlas" / "lobes.nrrd"
SAMPLE_POINT_COUNT = 6000
PITCHES_DEGREES = range(-40, 41, 4)
MIN_LOBE_FRACTION, MAX_LOBE_COUNT = 0.25, 2


@dataclass(frozen=True)
class AtlasFit:
    """An affine map from the patient's coordinates to the atlas's [z, y, x] indices."""

    centre_mm: Points
    matrix: Points

    def look_up_labels(self, points_mm: Points, atlas: NDArray[np.uint8]) -> NDArray[np.uint8]:
        indices = (points_mm - self.centre_mm) @ self.matrix + _load_atlas()[2].mean(axis=0)
        labels: NDArray[np.uint8] = ndimage.map_coordinates(atlas, indices.T, order=0)
        return labels

    def find_lobes(self, points_mm: Points) -> tuple[Lobe, ...]:
        """Return the lobe that holds most of `points_mm`, and a second that holds `MIN_LOBE_FRACTION` of them."""
        counts = np.bincount(self.look_up_labels(points_mm, _load_atlas()[1]), minlength=len(LOBES) + 1)[1:]
        ranked = np.argsort(-counts, kind="stable")[:MAX_LOBE_COUNT].tolist()
        return tuple(
            LOBES[index] for index in ranked if counts[index] and counts[index] >= MIN_LOBE_FRACTION * counts.sum()
        )


def fit_atlas(brain: Mask, grid: sitk.Image, midline: Midline) -> AtlasFit:
    """Take roll and yaw from `midline`, and the pitch at which most of `brain`, scaled to the atlas, lies inside it."""
    inside = np.argwhere(brain)
    points_mm = compute_positions_mm(grid, inside[:: len(inside) // SAMPLE_POINT_COUNT + 1])
    atlas, _, atlas_indices = _load_atlas()
    backward = np.cross((0, 0, 1), midline.leftward)
    backward /= np.linalg.norm(backward)
    axes = np.column_stack([np.cross(midline.leftward, backward), backward, midline.leftward])

    def fit_at_pitch(degrees: int) -> AtlasFit:
        turned = Rotation.from_rotvec(degrees * midline.leftward, degrees=True).as_matrix() @ axes
        return AtlasFit(points_mm.mean(axis=0), turned * atlas_indices.std(axis=0) / (points_mm @ turned).std(axis=0))

    return max(
        map(fit_at_pitch, PITCHES_DEGREES), key=lambda fit: np.count_nonzero(fit.look_up_labels(points_mm, atlas))
    )


@cache
def _load_atlas() -> tuple[NDArray[np.uint8], NDArray[np.uint8], NDArray[np.intp]]:
    """Return the lobes inside the brain, the nearest lobe of every voxel, and the indices of the brain's voxels."""
    lobes = sitk.GetArrayFromImage(sitk.ReadImage(ATLAS_PATH))
    nearest = ndimage.distance_transform_edt(lobes == 0, return_distances=False, return_indices=True)
    return lobes, lobes[*nearest], np.argwhere(lobes)
