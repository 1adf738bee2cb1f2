"""From DICOM files to a volume with its true geometry."""

import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from highdicom.legacy import LegacyConvertedEnhancedMRImage
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, dcmread
from pydicom.uid import JPEGExtended12Bit, generate_uid
from scipy.spatial.transform import Rotation

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.mri.io.stacking import build_stack
from gbm_cds.mri.io.volumes import read_stack
from gbm_cds.mri.selection.candidates import list_series_candidates, select_best_candidate
from gbm_cds.mri.selection.classification import SequenceRules
from tests.support.requirements import require_program, require_shared_data
from tests.support.scans import create_visit, write_series

VOXELS = np.random.default_rng(0).integers(0, 4000, (12, 30, 26), np.uint16)


def create_small_image(degrees=(0, 0, 0), step_mm=8):
    image = sitk.GetImageFromArray(np.resize(VOXELS, (round(96 / step_mm), 30, 26)))
    image.SetSpacing((3.9, 3.5, step_mm))
    image.SetOrigin((-40, 12, 7))
    image.SetDirection(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix().ravel().tolist())
    return image


def read_paths(paths):
    return read_stack(build_stack([read_instance(path) for path in paths]))


def assert_same_image(actual, expected):
    assert actual.IsSameImageGeometryAs(expected, 1e-3, 1e-4)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(actual), sitk.GetArrayFromImage(expected))


@settings(max_examples=8)
@given(degrees=st.tuples(*[st.integers(-180, 180)] * 3), order=st.randoms())
def test_any_orientation_in_any_order_gives_the_volume_that_was_scanned(tmp_path_factory, degrees, order):
    paths = write_series(create_visit(), tmp_path_factory.mktemp("series"), image=create_small_image(degrees))
    assert_same_image(read_paths(order.sample(paths, len(paths))), create_small_image(degrees))


@pytest.mark.parametrize(
    "command",
    [["dcmcjpeg", "+e1"], ["dcmcjpls"], ["dcmcrle"], ["dcmconv", "+tb"], ["dcmconv", "+td"], ["dcmconv", "+ti"]],
)
def test_dcmtks_transfer_syntaxes_give_the_same_pixels(tmp_path, command):
    for path in (paths := write_series(create_visit(), tmp_path, image=create_small_image())):
        subprocess.run([require_program(command[0], "dcmtk"), *command[1:], path, path], check=True)
    assert_same_image(read_paths(paths), create_small_image())


def test_duplicates_a_second_echo_and_a_stray_localiser_are_left_out(tmp_path):
    visit = create_visit()
    paths = write_series(visit, tmp_path / "first", image=create_small_image(), EchoTime=10)
    uid = {"SeriesInstanceUID": dcmread(paths[0]).SeriesInstanceUID}
    paths += write_series(visit, tmp_path / "echo", image=create_small_image() + 5, EchoTime=90, **uid)
    paths += write_series(visit, tmp_path / "again", image=create_small_image(), EchoTime=10, **uid)[:3]
    paths += write_series(visit, tmp_path / "localiser", image=create_small_image((90, 0, 0)), EchoTime=10, **uid)[:1]
    assert_same_image(read_paths(paths), create_small_image())


def test_each_frame_of_an_enhanced_image_has_its_own_rescaling(tmp_path):
    slices = [dcmread(path) for path in write_series(create_visit(), tmp_path, image=create_small_image((10, 20, 0)))]
    for slope, image in enumerate(slices, 1):
        image.RescaleSlope, image.RescaleIntercept, image.RescaleType = slope, -3, "US"
    random.Random(0).shuffle(slices)
    LegacyConvertedEnhancedMRImage(slices, generate_uid(), 1, generate_uid(), 1).save_as(tmp_path / "enhanced")
    expected = VOXELS * np.arange(1, 13)[:, None, None] - 3
    np.testing.assert_array_equal(sitk.GetArrayFromImage(read_paths([tmp_path / "enhanced"])), expected)


def test_a_scanners_enhanced_image_is_read_as_itk_reads_it():
    path = require_shared_data("mri/enhanced/siemens_xa10_phantom.dcm")
    assert_same_image(read_paths([path]), sitk.ReadImage(path))


def test_a_gap_in_the_slices_is_refused(tmp_path):
    paths = write_series(create_visit(), tmp_path, image=create_small_image())
    with pytest.raises(InvalidInputError, match=r"gap of 16\.0 mm"):
        read_paths(paths[:5] + paths[6:])


def test_among_repeats_an_original_then_the_finer_then_the_last_is_chosen(tmp_path):
    def select_series_number(*repeats):
        visit, paths = create_visit(), []
        for number, (step_mm, kind) in enumerate(repeats, 1):
            paths += write_series(
                visit,
                Path(tmp_path),
                image=create_small_image(step_mm=step_mm),
                SeriesNumber=number,
                ImageType=[kind, "PRIMARY"],
            )
        actual = list_series_candidates(
            [read_instance(path) for path in paths], Site().load_rules("sequences", SequenceRules)
        )
        return select_best_candidate(actual, "flair").stack.series_number

    assert (
        select_series_number((8, "ORIGINAL"), (4, "DERIVED"))
        == select_series_number((4, "ORIGINAL"), (8, "ORIGINAL"))
        == select_series_number((8, "DERIVED"))
        == 1
    )
    assert select_series_number((8, "ORIGINAL"), (8, "ORIGINAL")) == 2


def list_candidates(paths):
    return list_series_candidates([read_instance(path) for path in paths], load_configuration(Site()).rules.sequences)


@pytest.mark.parametrize("is_inverted", [True, False])
def test_monochrome1_gives_the_signal_whether_or_not_its_values_are_inverted(tmp_path, is_inverted):
    expected = sitk.ConstantPad(create_small_image(), (2, 2, 0), (2, 2, 0))
    stored = 4095 - expected if is_inverted else expected
    paths = write_series(create_visit(), tmp_path, image=stored, PhotometricInterpretation="MONOCHROME1")
    assert_same_image(read_paths(paths), expected)


def test_twelve_bit_jpeg_extended_is_decoded_as_dcmtk_decodes_it(tmp_path):
    paths = write_series(create_visit(), tmp_path, image=create_small_image(), BitsStored=12, HighBit=11)
    for path in paths:
        subprocess.run([require_program("dcmcjpeg", "dcmtk"), "+ee", "+bt", "+un", path, path], check=True)
    assert dcmread(paths[0]).file_meta.TransferSyntaxUID == JPEGExtended12Bit
    actual = sitk.GetArrayFromImage(read_paths(paths))
    for path in paths:
        subprocess.run([require_program("dcmdjpeg", "dcmtk"), path, path], check=True)
    np.testing.assert_allclose(actual, sitk.GetArrayFromImage(read_paths(paths)), atol=2)


@pytest.mark.parametrize("implicit_vr", [True, False])
def test_a_data_set_without_preamble_or_file_meta_is_read(tmp_path, implicit_vr):
    for path in (paths := write_series(create_visit(), tmp_path, image=create_small_image())):
        Dataset(dcmread(path)).save_as(path, implicit_vr=implicit_vr, little_endian=True)
    assert b"DICM" not in paths[0].read_bytes()
    assert_same_image(read_paths(paths), create_small_image())


def test_a_legacy_converted_image_keeps_its_timing(tmp_path):
    paths = write_series(create_visit(), tmp_path, image=create_small_image(), SeriesDescription="")
    LegacyConvertedEnhancedMRImage([*map(dcmread, paths)], generate_uid(), 1, generate_uid(), 1).save_as(
        tmp_path / "mf"
    )
    acquisition = read_instance(tmp_path / "mf").acquisition
    assert (acquisition.repetition_ms, acquisition.planes[0].echo_ms, acquisition.inversion_ms) == (9000, 120, 2500)
    assert list_candidates([tmp_path / "mf"])[0].sequence == "flair"


def test_of_dixon_components_in_one_series_the_water_is_read(tmp_path):
    visit, series_uid, paths = create_visit(), generate_uid(), []
    for offset, component in ((3, "IP"), (2, "OP"), (0, "W"), (1, "F")):
        attributes = {"SeriesInstanceUID": series_uid, "ImageType": ["DERIVED", "PRIMARY", component, component]}
        paths += write_series(visit, tmp_path / component, "t1c", create_small_image() + offset, **attributes)
    assert_same_image(read_stack(select_best_candidate(list_candidates(paths), "t1c").stack), create_small_image())


def test_a_map_in_milliseconds_is_not_a_weighted_image(tmp_path):
    paths = write_series(create_visit(), tmp_path, "t2", create_small_image(), RescaleType="ms")
    assert list_candidates(paths)[0].sequence is None


def test_a_named_flair_is_preferred_to_a_finer_series_with_its_timing(tmp_path):
    visit = create_visit()
    paths = write_series(visit, tmp_path, image=create_small_image(), SeriesNumber=1)
    paths += write_series(visit, tmp_path, image=create_small_image(step_mm=4), SeriesNumber=2, SeriesDescription="IR")
    assert select_best_candidate(list_candidates(paths), "flair").stack.series_number == 1
