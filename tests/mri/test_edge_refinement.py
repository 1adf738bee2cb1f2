"""A border that the network blurred returns to the scan's edge."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from gbm_cds.mri.segmentation.edge_refinement import refine_region
from tests.support.scans import compute_dice


def test_a_thin_rim_is_recovered_and_a_bright_vessel_beside_it_is_not_added():
    radii_mm = np.linalg.norm(np.indices((48, 48, 48)) - 20, axis=0)
    rim, vessel = (radii_mm > 9) & (radii_mm <= 11), np.zeros(radii_mm.shape, bool)
    vessel[:, 42:44, 42:44] = True
    probability = np.clip(2 * ndimage.gaussian_filter(rim.astype(np.float32), 2), 0, 0.8) + 0.4 * vessel
    scan = sitk.GetImageFromArray(100 + 60 * (rim | vessel).astype(np.float32))
    refined = refine_region(probability, scan, spread=30, gain=3)
    assert compute_dice(refined, rim) > 0.9 > 0.8 > compute_dice(probability > 0.5, rim)
    assert not refined[vessel].any()
