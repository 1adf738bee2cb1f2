"""The viewer's volumes, read back with nibabel and checked in patient coordinates."""

from datetime import timedelta
from io import BytesIO

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy.spatial.transform import Rotation

from gbm_cds.domain.mri import MriMeasurement
from gbm_cds.web import viewer_assets
from gbm_cds.web.mri_volumes import encode_nifti
from tests.web.console_site import DAY, FIRST, REPORTED, UIDS, create_cube_volumes

MRI = f"/api/studies/{UIDS['reported']}/mri"
CUBE_CENTRE_LPS = (21.5 * 4, 11.5 * 4, 7.5 * 8)


def read_volume(console, url):
    response = console.get(url)
    assert response.ok, response.text
    return nibabel.Nifti1Image.from_bytes(response.content)


def compute_centre_lps(volume, threshold=0):
    indices = np.argwhere(np.asarray(volume.dataobj) > threshold)
    return nibabel.affines.apply_affine(volume.affine, indices.mean(0)) * [-1, -1, 1]


@pytest.mark.parametrize("seed", range(8))
def test_a_voxel_keeps_its_position_in_the_patient_at_any_orientation(seed):
    random = np.random.default_rng(seed)
    image, index = sitk.Image([7, 9, 5], sitk.sitkFloat32), random.integers(5, size=3).tolist()
    image.SetDirection(Rotation.random(rng=random).as_matrix().ravel().tolist())
    image.SetSpacing(random.uniform(0.5, 6, 3).tolist())
    image.SetOrigin(random.uniform(-100, 100, 3).tolist())
    image[index] = 10.0 ** random.integers(-2, 7)
    volume = nibabel.Nifti1Image.from_bytes(encode_nifti(image))
    assert compute_centre_lps(volume) == pytest.approx(image.TransformIndexToPhysicalPoint(index), abs=1e-3)


def test_every_slice_is_served_with_its_labels_on_the_same_grid(console):
    (sequence,) = console.get(MRI).json()["sequences"]
    image, labels = (read_volume(console, sequence[key]) for key in ("image_url", "labels_url"))
    assert image.shape == labels.shape == (32, 32, 14) and np.allclose(image.affine, labels.affine)
    assert nibabel.aff2axcodes(image.affine) == ("R", "A", "S")
    assert compute_centre_lps(labels) == pytest.approx(CUBE_CENTRE_LPS)
    assert Image.open(BytesIO(console.get(f"{MRI}/preview.jpg").content)).size == (512, 512)
    assert console.get(f"{MRI}/t2/image.nii").status_code == 404
    assert console.get(f"/api/studies/{UIDS['declined']}/mri").status_code == 404


def test_the_stored_copy_is_shown_once_the_images_are_removed(console):
    console.store.images.delete_images(console.get_row("reported"))
    assert "images have been removed from here" in console.get(f"/studies/{UIDS['reported']}").text
    (sequence,) = console.get(MRI).json()["sequences"]
    assert "8-bit copy" in sequence["caption"] and read_volume(console, sequence["image_url"]).shape == (32, 32, 14)
    assert "send the study again" in console.get_study("reported")["review"]["obstacle_to_correcting"]


def test_a_study_that_was_not_measured_shows_its_images_and_the_reason(console):
    console.receive_series("2.25.9", FIRST, create_cube_volumes()[0])
    console.save_analysis("2.25.9", lambda *_: MriMeasurement(fingerprint="", abstained="Too noisy.").model_dump_json())
    assert "Nothing was measured. Too noisy." in console.get("/studies/2.25.9").text
    (sequence,) = console.get("/api/studies/2.25.9/mri").json()["sequences"]
    assert sequence["labels_url"] is None and read_volume(console, sequence["image_url"]).shape == (32, 32, 14)
    console.store.images.delete_images(console.store.studies.get_study("2.25.9"))
    assert "Send the study again to see them" in console.get("/studies/2.25.9").text


def test_an_earlier_scan_is_resampled_to_this_one_and_only_the_patients_own_are_offered(console):
    volume, labels = create_cube_volumes()
    for image in (volume, labels):
        image.SetOrigin((500, -300, 40))
    for uid, patient in (("2.25.8", REPORTED), ("2.25.9", FIRST)):
        console.receive_series(uid, patient, volume, day=DAY - timedelta(days=90))
        console.measure_study(uid, volume, labels)
    (scan,) = console.get(MRI).json()["earlier_scans"]
    (sequence,) = console.get(scan["sequences_url"]).json()
    assert scan["study_uid"] == "2.25.8" and "NOT REGISTERED" in sequence["caption"]
    assert compute_centre_lps(read_volume(console, sequence["labels_url"])) == pytest.approx(CUBE_CENTRE_LPS)
    assert console.get(f"{MRI}/flair/image.nii?earlier=2.25.9").status_code == 404


def test_without_the_library_the_page_names_the_command(console, monkeypatch, tmp_path):
    monkeypatch.setattr(viewer_assets, "VENDOR_DIRECTORY", tmp_path)
    page = console.get(f"/studies/{UIDS['reported']}").text
    assert "python -m gbm_cds.web.viewer_assets" in page and "mri_viewer.js" not in page and "preview.jpg" in page
