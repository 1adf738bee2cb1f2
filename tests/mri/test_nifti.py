"""NIfTI file names and geometry."""

from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.mri.io.nifti import read_nifti
from gbm_cds.mri.io.nifti_names import classify_nifti_files
from gbm_cds.mri.selection.classification import classify_description

CLASSIFIER = partial(classify_description, rules=load_configuration(Site()).rules.sequences)
VOXELS = np.random.default_rng(0).integers(0, 4000, (6, 7, 8)).astype(np.int16)


def classify_stems(stems):
    paths = classify_nifti_files([Path(f"{stem}.nii.gz") for stem in stems], CLASSIFIER)
    return {path.name.removesuffix(".nii.gz"): name for name, path in paths.items()}


@pytest.mark.parametrize(
    "expected",
    [
        {"sub-01_T1w": "t1", "sub-01_ce-gadolinium_T1w": "t1c", "sub-01_T2w": "t2", "sub-01_FLAIR": "flair"},
        {"sub-01_ses-post_T1w": "t1", "sub-01_ses-post_FLAIR": "flair", "sub-01_ses-post_T1map": None},
        {"sub-01_ce-none_T1w": "t1", "sub-01_acq-postgad_T1w": "t1c", "sub-01_part-phase_T2w": None},
        {"sub-01_ce-gd_T1w": "t1c", "sub-01_run-1_FLAIR": None, "sub-01_run-2_FLAIR": "flair"},
        {"case_T1_FLAIR": "t1", "case_T2": "t2"},
        {"case_T1_FLAIR": "t1", "case_T1_FLAIR_post": "t1c", "case_T2_FLAIR": "flair"},
        {"T1-FLAIR": "t1"},
        {"T1_case_flair": "flair", "T1_case_t2": "t2"},
        {"p7_post_t1": "t1", "p7_post_t1c": "t1c", "p7_post_flair": "flair"},
        {"t1_pre": "t1", "t1_gd": "t1c", "flair": "flair", "flair_brain": None, "t2_mask": None, "t2_map": None},
        {"post_contrast_t1": "t1c", "pre_contrast_t1": "t1", "ax_flair_reg": "flair", "seg": "seg"},
        {"BraTS-GLI-00000-000-t1n": "t1", "BraTS-GLI-00000-000-t1c": "t1c", "BraTS-GLI-00000-000-t2f": "flair"},
    ],
)
def test_each_file_is_classified_by_its_name(expected):
    assert classify_stems(expected) == {stem: name for stem, name in expected.items() if name}


@pytest.mark.parametrize("stems", [("a_flair", "b_flair"), ("sub-01_ses-1_FLAIR", "sub-01_ses-2_T1w")])
def test_files_of_two_studies_are_refused(stems):
    with pytest.raises(InvalidInputError, match="one study at a time"):
        classify_stems(stems)


def build_affine(shear_degrees=0):
    affine, shear = np.eye(4), np.eye(3)
    shear[0, 2] = np.tan(np.radians(shear_degrees))
    affine[:3, :3] = Rotation.from_euler("xyz", (8, -20, 5), degrees=True).as_matrix() @ shear @ np.diag([-1, 1.5, 4])
    affine[:3, 3] = (10, -20, 30)
    return affine


def test_an_oblique_volume_is_read_as_itk_reads_it(tmp_path):
    nibabel.save(nibabel.Nifti1Image(VOXELS, build_affine()), path := tmp_path / "flair.nii.gz")
    actual, expected = read_nifti(path), sitk.ReadImage(path)
    assert actual.IsSameImageGeometryAs(expected, 1e-4, 1e-5)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(actual), sitk.GetArrayFromImage(expected))


@pytest.mark.parametrize("shear_degrees", [0.1, 3])
def test_a_sheared_sform_keeps_its_voxel_volume_and_centre(tmp_path, shear_degrees):
    nibabel.save(nibabel.Nifti1Image(VOXELS, affine := build_affine(shear_degrees)), path := tmp_path / "flair.nii")
    image = read_nifti(path)
    assert np.prod(image.GetSpacing()) == pytest.approx(6, rel=1e-5)
    expected = (affine @ (2.5, 3, 3.5, 1))[:3] * (-1, -1, 1)
    assert image.TransformContinuousIndexToPhysicalPoint((2.5, 3, 3.5)) == pytest.approx(expected, abs=1e-4)


def test_a_strongly_sheared_sform_is_refused_by_name(tmp_path):
    nibabel.save(nibabel.Nifti1Image(VOXELS, build_affine(20)), path := tmp_path / "flair.nii")
    with pytest.raises(InvalidInputError, match=r"sform whose axes are 20\.0 degrees"):
        read_nifti(path)


def test_a_fourth_axis_of_one_metres_and_nan_are_read(tmp_path):
    voxels = VOXELS.astype(np.float32)[..., None]
    voxels[0] = np.nan
    source = nibabel.Nifti1Image(voxels, np.diag([0.001, 0.001, 0.005, 1]))
    source.header.set_xyzt_units("meter")
    nibabel.save(source, path := tmp_path / "flair.nii")
    image = read_nifti(path)
    assert image.GetSpacing() == pytest.approx((1, 1, 5))
    assert sitk.GetArrayFromImage(image).sum() == VOXELS[1:].sum()
