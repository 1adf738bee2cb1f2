"""The atlas's lobes, against the LPBA40 regions that they came from and against plain anatomy."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from gbm_cds.mri.measurement.lobes import fit_atlas
from gbm_cds.mri.measurement.midline import find_midline
from gbm_cds.mri.preprocessing.resampling import compute_positions_mm, create_isotropic_grid, resample_to_array
from tests.support.requirements import require_shared_data

# A gyrus of each lobe, by its LPBA40 label.
GYRI = {23: "frontal", 44: "parietal", 63: "occipital", 84: "temporal", 101: "insular", 164: "deep", 181: "cerebellar"}


@pytest.mark.parametrize("degrees", [(0, 0, 0), (20, 8, -12), (-20, -8, 12)])
def test_a_gyrus_of_a_tilted_real_brain_is_found_in_its_lobe(degrees):
    """BraTS scans are in the atlas's space, so its labels say where this patient's gyri are."""
    scan = sitk.ReadImage(next(require_shared_data("mri/brats_full").iterdir()) / "flair.nii.gz", sitk.sitkFloat32)
    gyri = sitk.GetArrayFromImage(sitk.ReadImage(require_shared_data("mri/atlas") / "lpba40.nii.gz")).squeeze()[:, ::-1]
    tilt = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    scan.SetDirection((tilt @ np.reshape(scan.GetDirection(), (3, 3))).ravel().tolist())
    flair = resample_to_array(scan, grid := create_isotropic_grid(scan, 3))
    fit = fit_atlas(flair > 1, grid, find_midline(flair, flair > 1, grid))
    actual = {label: fit.find_lobes(compute_positions_mm(scan, np.argwhere(gyri == label)))[0] for label in GYRI}
    assert actual == GYRI
