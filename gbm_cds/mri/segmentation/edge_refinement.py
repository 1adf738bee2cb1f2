"""Moves a region's border to the scan's own edges, which are finer than the network's grid."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, special

from gbm_cds.mri.preprocessing.resampling import Mask, Voxels

# The scan's detail is the difference of two Gaussians: without its noise, and without what the network has seen.
NOISE_SIGMA_MM, NETWORK_SIGMA_MM = 0.5, 2.0
MAX_DETAIL = 1.0  # in units of the brain's spread


def refine_region(probability: Voxels, scan: sitk.Image, spread: float, gain: float) -> Mask:
    """Threshold `probability`, on the voxels of `scan`, after adding `gain` times the scan's detail to its log odds.

    The region must be brighter than its surroundings. No component appears that `probability` alone doesn't have.
    """
    voxels, spacing_mm = sitk.GetArrayViewFromImage(scan).astype(np.float32), np.array(scan.GetSpacing()[::-1])
    fine, coarse = (ndimage.gaussian_filter(voxels, sigma / spacing_mm) for sigma in (NOISE_SIGMA_MM, NETWORK_SIGMA_MM))
    detail = np.clip((fine - coarse) / spread, -MAX_DETAIL, MAX_DETAIL)
    components, _ = ndimage.label(refined := probability > special.expit(-gain * detail))
    return np.isin(components, np.unique(components[refined & (probability > 0.5)]))
