"""Diameters, registration and lesion matching, on planted shapes and on a real pair of dates."""

from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from gbm_cds.domain.analysis import Analysis, MeasuredMri
from gbm_cds.domain.findings import ModelIdentity
from gbm_cds.domain.images import Study
from gbm_cds.domain.mri import LABELS_FILE, MriMeasurement, MriTask
from gbm_cds.domain.patient import Patient
from gbm_cds.mri.comparison.diameters import measure_diameters, orient_slices_first
from gbm_cds.mri.comparison.registration import RegistrationTarget, apply_affine, convert_to_affine
from gbm_cds.mri.comparison.scan_comparison import compare_scans
from gbm_cds.mri.preprocessing.resampling import compute_positions_mm, create_image_on_grid
from tests.support.requirements import require_shared_data
from tests.support.scans import simulate_volume

MODEL = ModelIdentity(name="tumour_volume", version="1", checksum="c", in_service=True, performance="simulated")


def get_positions(grid):
    shape = grid.GetSize()[::-1]
    return compute_positions_mm(grid, np.indices(shape).reshape(3, -1).T).reshape(*shape, 3)


def draw_mask(is_inside, spacing=(0.5, 0.8, 3)):
    grid = sitk.Image([int(70 / step) for step in spacing], sitk.sitkUInt8)
    grid.SetSpacing(spacing)
    grid.SetOrigin((-35, -35, -35))
    return create_image_on_grid(is_inside(*np.moveaxis(get_positions(grid), -1, 0)), grid)


@pytest.mark.parametrize("degrees", [0, 25, 70, 115])
def test_the_diameters_of_an_ellipsoid_are_its_axes(degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    mask = draw_mask(
        lambda x, y, z: ((x * cosine + y * sine) / 20) ** 2 + ((y * cosine - x * sine) / 8) ** 2 + (z / 25) ** 2 < 1
    )
    long_axis, short_axis = measure_diameters(mask)
    assert (long_axis.length_mm, short_axis.length_mm) == pytest.approx((40, 16), abs=1.2)
    directions = [np.subtract(axis.end, axis.start) / axis.length_mm for axis in (long_axis, short_axis)]
    assert abs(directions[0] @ directions[1]) < 0.01 and abs(directions[0] @ (cosine, sine, 0)) > 0.98


def test_no_diameter_crosses_a_cavity():
    long_axis, short_axis = measure_diameters(draw_mask(lambda x, y, z: (abs(np.hypot(x, y) - 18) < 2) & (abs(z) < 9)))
    # The longest chord of a ring is tangent to its inner circle.
    assert long_axis.length_mm == pytest.approx(2 * (20**2 - 16**2) ** 0.5, abs=2) and short_axis.length_mm < 7


def test_diameters_lie_in_the_acquired_plane_however_the_slices_are_stored():
    mask = draw_mask(lambda x, y, z: x**2 + y**2 + z**2 < 15**2, spacing=(1, 6, 1))
    long_axis, short_axis = measure_diameters(orient_slices_first(mask))
    assert len({point[1] for axis in (long_axis, short_axis) for point in (axis.start, axis.end)}) == 1


@cache
def get_healthy_head():
    return simulate_volume(radius_mm=0)


def write_scan(directory, index, lesions, unsegmented=()):
    """`lesions` are spheres, by centre and radius in mm. Each scan has the head in another position."""
    head = get_healthy_head()
    positions = get_positions(head)
    spheres = [np.linalg.norm(positions - centre, axis=-1) < radius for centre, radius in (*lesions, *unsegmented)]
    voxels = np.where(np.any(spheres, axis=0), 900, sitk.GetArrayFromImage(head)) / 4
    motion = sitk.Euler3DTransform(
        (0, 0, 0), *np.radians([4 * index, -3 * index, 5 * index]), (6 * index, -4 * index, 3)
    )
    images = {"flair.nrrd": voxels.clip(0, 255).astype(np.uint8), LABELS_FILE: np.any(spheres[: len(lesions)], axis=0)}
    (directory / str(index)).mkdir()
    for name, array in images.items():
        image = create_image_on_grid(array, head)
        image.SetOrigin(motion.TransformPoint(head.GetOrigin()))
        image.SetDirection(motion.GetMatrix())
        sitk.WriteImage(image, directory / str(index) / name)
    measurement = MriMeasurement(fingerprint=str(index), model=MODEL, volume_ml=1)
    study = Study(uid=f"2.25.{index}", patient=Patient(id="SIMULATED"), day=date(2020, 1, 1) + timedelta(90 * index))
    return Analysis(study=study, mri=MeasuredMri(key=str(index), task=MriTask(scans={}), measurement=measurement))


def test_lesions_keep_their_identity_and_a_missed_one_is_neither_gone_nor_new(tmp_path):
    grows, vanishes, missed, appears = (30, -20, 25), (-30, 35, 20), (-28, -30, 22), (30, 40, 15)
    analyses = [
        write_scan(tmp_path, 0, [(grows, 12), (vanishes, 9), (missed, 7)]),
        write_scan(tmp_path, 1, [(grows, 13)], unsegmented=[(missed, 7)]),
        write_scan(tmp_path, 2, [(grows, 15), (appears, 9), (missed, 7)]),
    ]
    first, second, third = (scan.regions["flair"].lesions for scan in compare_scans(analyses, lambda _: tmp_path))
    assert [[lesion.number for lesion in lesions] for lesions in (first, second, third)] == [[1, 2, 3], [1], [1, 4, 3]]
    assert [lesion.absent_from for lesion in third] == [(), ("2.25.0", "2.25.1"), ()]
    assert [lesion.missed_in for lesion in first] == [(), (), ("2.25.1",)]
    earlier_report = compare_scans(analyses[:2], lambda _: tmp_path)
    assert earlier_report[1].regions["flair"].lesions[0].tracking_uid == third[0].tracking_uid


@pytest.mark.slow
def test_a_merged_lesion_matches_both_parts_and_the_larger_part_of_a_split_keeps_its_number(tmp_path):
    parts = [((30, -25, 25), 10), ((30, 5, 25), 7)]
    analyses = [
        write_scan(tmp_path, index, lesions) for index, lesions in enumerate((parts, [((30, -12, 25), 22)], parts))
    ]
    _, merged, split = (scan.regions["flair"].lesions for scan in compare_scans(analyses, lambda _: tmp_path))
    assert (merged[0].number, merged[0].matches["2.25.0"]) == (1, (0, 1))
    assert [(lesion.number, lesion.matches["2.25.1"]) for lesion in split] == [(1, (0,)), (2, (0,))]


def test_noise_is_not_registered_to_a_head():
    head = get_healthy_head()
    noise = create_image_on_grid(np.random.default_rng(0).random(head.GetSize()[::-1], np.float32), head)
    assert RegistrationTarget.from_image(head, None).register_image(noise, is_deformable=True) is None


@pytest.mark.parametrize(("millimetres", "degrees"), [(0, 0), (10, 10)])
def test_real_landmarks_are_closer_after_registration_than_as_given(millimetres, degrees):
    directory = require_shared_data("mri/follow_up/BraTSReg_002")
    current, earlier = (sitk.ReadImage(directory / day / "flair.nii.gz") for day in ("followup", "preop"))
    points, expected = (
        pd.read_csv(directory / day / "landmarks.csv").to_numpy()[:, 1:] for day in ("followup", "preop")
    )
    given_mm = np.linalg.norm(points - expected, axis=1).mean()
    motion = sitk.VersorRigid3DTransform((1, 1, 1), np.radians(degrees), [millimetres / 3**0.5] * 3, (120, -120, 75))
    earlier.SetOrigin(motion.TransformPoint(earlier.GetOrigin()))
    earlier.SetDirection((np.reshape(motion.GetMatrix(), (3, 3)) @ np.reshape(earlier.GetDirection(), (3, 3))).ravel())
    registration = RegistrationTarget.from_image(current, None).register_image(earlier, is_deformable=True)
    errors_mm = np.linalg.norm(
        registration.map_to_earlier(points) - apply_affine(convert_to_affine(motion), expected), axis=1
    )
    assert errors_mm.mean() < 0.9 * given_mm and errors_mm.max() < 3
