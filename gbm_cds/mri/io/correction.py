"""Read the regions of a manual segmentation, from a DICOM SEG or an RT Structure Set."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from gbm_cds.dicom.files import read_dicom_file
from gbm_cds.domain.errors import Abstention, InvalidInputError
from gbm_cds.domain.images import STRUCTURE_SET_CLASS
from gbm_cds.domain.mri import ManualSegmentation, RegionName
from gbm_cds.mri.io.rtstruct_reader import read_structures
from gbm_cds.mri.io.seg_reader import read_segments
from gbm_cds.mri.preprocessing.resampling import Mask, compute_positions_mm

# The fraction of a segment's voxels that may lie outside the image that it is measured on.
MAX_OUTSIDE_FRACTION = 0.05


def read_correction(
    correction: ManualSegmentation, grid: sitk.Image, transform: sitk.Transform
) -> dict[RegionName, Mask]:
    """Return the mask of each region of `correction` on `grid`.

    `transform` maps a point of `grid` to the same anatomical point of `correction.source`.
    """
    read_masks = read_structures if correction.instance.sop_class == STRUCTURE_SET_CLASS else read_segments
    masks = {region: np.zeros(grid.GetSize()[::-1], bool) for region in correction.segment_regions}
    try:
        images = read_masks(read_dicom_file(Path(correction.instance.path)), correction.segments, correction.source)
        for region, image in zip(correction.segment_regions, images, strict=True):
            if image is not None:
                _check_inside_grid(image, grid, transform)
                masks[region] |= (
                    sitk.GetArrayFromImage(sitk.Resample(image, grid, transform, sitk.sitkNearestNeighbor)) > 0
                )
    except (Abstention, InvalidInputError) as reason:
        raise Abstention(
            f"The corrected outline in {correction.title} can't be used: {reason}. Please export it again."
        ) from reason
    return masks


def _check_inside_grid(mask: sitk.Image, grid: sitk.Image, transform: sitk.Transform) -> None:
    if not len(indices := np.argwhere(sitk.GetArrayViewFromImage(mask))):
        return
    points, inverse = compute_positions_mm(mask, indices[:: len(indices) // 1000 + 1]), transform.GetInverse()
    grid_indices = [grid.TransformPhysicalPointToIndex(inverse.TransformPoint(point)) for point in points.tolist()]
    is_outside = (np.less(grid_indices, 0) | np.greater_equal(grid_indices, grid.GetSize())).any(axis=-1)
    if (outside_fraction := np.mean(is_outside)) > MAX_OUTSIDE_FRACTION:
        raise Abstention(f"{outside_fraction:.0%} of it lies outside the images")
