"""Connected components of a segmentation, with the volume, side and diameters of each."""

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage, spatial

from gbm_cds.domain.lesion import Lesion, Side
from gbm_cds.mri.measurement.lobes import AtlasFit
from gbm_cds.mri.measurement.midline import Midline
from gbm_cds.mri.preprocessing.resampling import (
    compute_bounding_box,
    compute_positions_mm,
    create_image_on_grid,
    create_isotropic_grid,
    get_voxel_volume_ml,
)

# Mass effect pushes the midline across, so only what lies well beyond it counts for the other side.
MIDLINE_BAND_MM = 6
MIN_SIDE_FRACTION = 0.1
MEASURING_GRID_MM = 1.0
# Smaller components are resampling artefacts. They count in the total volume, but aren't listed.
MIN_LISTED_ML = 0.1


def split_lesions(labels: sitk.Image) -> list[sitk.Image]:
    """Return one cropped mask for each 26-connected component of `labels`, largest first."""
    voxels = sitk.GetArrayViewFromImage(labels)
    if not voxels.any():
        return []
    region = labels[compute_bounding_box(voxels, 1)[::-1]]
    components, _ = ndimage.label(sitk.GetArrayViewFromImage(region), np.ones((3, 3, 3)))
    sizes = np.bincount(components.ravel())[1:]
    order = np.argsort(-sizes, kind="stable")
    masks = (
        components == 1 + index
        for index in order
        if index == order[0] or sizes[index] * get_voxel_volume_ml(labels) >= MIN_LISTED_ML
    )
    return [create_image_on_grid(mask, region)[compute_bounding_box(mask, 1)[::-1]] for mask in masks]


def measure_lesion(mask: sitk.Image, midline: Midline, atlas: AtlasFit | None = None) -> Lesion:
    indices = np.argwhere(sitk.GetArrayViewFromImage(mask))
    points = compute_positions_mm(mask, indices)
    long_mm, perpendicular_mm = _measure_axial_diameters_mm(mask)
    return Lesion(
        volume_ml=len(indices) * get_voxel_volume_ml(mask),
        centre=tuple(points.mean(axis=0)),
        side=_classify_side(midline.compute_distances_mm(points)),
        long_diameter_mm=long_mm,
        perpendicular_diameter_mm=perpendicular_mm,
        lobes=atlas.find_lobes(points) if atlas else (),
    )


def _classify_side(distances_mm: NDArray[np.float64]) -> Side:
    left, right = ((sign * distances_mm > MIDLINE_BAND_MM).mean() >= MIN_SIDE_FRACTION for sign in (1, -1))
    return "both sides" if left and right else "left" if left else "right" if right else "midline"


def _measure_axial_diameters_mm(mask: sitk.Image) -> tuple[float, float]:
    """The longest chord of any axial section, and that section's width at right angles to it."""
    upright = sitk.Resample(mask, create_isotropic_grid(mask, MEASURING_GRID_MM), interpolator=sitk.sitkNearestNeighbor)
    best = (0.0, 0.0)
    for section in sitk.GetArrayViewFromImage(upright):
        if not section.any():
            continue
        points = np.argwhere(section).astype(float)
        if len(points) > 3:
            points = points[spatial.ConvexHull(points, qhull_options="QJ").vertices]
        chords = (points[:, None] - points).reshape(-1, 2)
        chord = chords[np.argmax((chords**2).sum(axis=1))]
        length = float(np.hypot(*chord))
        width = float(np.ptp(points @ (-chord[1], chord[0]))) / (length or 1)
        best = max(best, (length, width))
    # Chords join voxel centres, which lie up to half a voxel inside the border at each end.
    return (best[0] + 0.5) * MEASURING_GRID_MM, (best[1] + 0.5) * MEASURING_GRID_MM
