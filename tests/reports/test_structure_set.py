"""RT Structure Sets, read back by plastimatch and by our own reader."""

import subprocess
from dataclasses import replace

import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.path import Path as Polygon
from pydicom import dcmread
from pydicom.uid import generate_uid

from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.mri import ABNORMAL, CAVITY, LABELS_FILE
from gbm_cds.mri.io.correction import read_correction
from gbm_cds.pipeline.planning import plan_study
from gbm_cds.reports.dicom.contours import trace_polygons
from tests.support.cases import CONFIGURATION, build_test_report, create_threshold_analysis
from tests.support.dicom_tools import find_validation_errors
from tests.support.requirements import require_program
from tests.support.scans import create_visit, write_series

# A lesion with two holes, an island in one and a cavity in the other, and a single voxel apart from it.
LABELS = np.zeros((16, 30, 34), np.uint8)
LABELS[3:8, 3:22, 4:30], LABELS[4:7, 6:18, 7:16], LABELS[5, 10:13, 10:13] = ABNORMAL, 0, ABNORMAL
LABELS[4:7, 8:14, 20:26], LABELS[12, 26, 5] = CAVITY, ABNORMAL
EXPECTED = {"FLAIR abnormality": LABELS == ABNORMAL, "Resection cavity": LABELS == CAVITY}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Return the source paths, the label image, and the files of each kind that a report gets."""
    directory, image = tmp_path_factory.mktemp("study"), sitk.GetImageFromArray(LABELS)
    image.SetSpacing((3.9, 3.5, 6))
    image.SetOrigin((-40, 12, 7))
    paths = write_series(create_visit(), directory / "images", image=sitk.Cast(image, sitk.sitkUInt16) * 700)
    analysis = create_threshold_analysis(paths, directory)
    sitk.WriteImage(image, directory / "mri" / LABELS_FILE)
    measurement = analysis.mri.measurement.model_copy(
        update={"labelled_regions": ("whole", "cavity"), "used": {"flair": "series 4"}}
    )
    analysis = analysis.model_copy(update={"mri": analysis.mri.model_copy(update={"measurement": measurement})})
    settings = CONFIGURATION.settings.model_copy(update={"extra_results": frozenset({"structure_set"})})
    issued = build_test_report(analysis, directory, configuration=replace(CONFIGURATION, settings=settings))
    return paths, image, {series.kind: directory / series.files[0] for series in issued.series}


@pytest.mark.parametrize("options", [(), ("--xor-contours",)])
def test_plastimatch_reads_each_region_with_its_holes_and_islands(study, tmp_path, options):
    _, image, files = study
    sitk.WriteImage(image, tmp_path / "grid.mha")
    arguments = [
        "--input",
        files["structure_set"],
        "--fixed",
        tmp_path / "grid.mha",
        "--output-prefix",
        tmp_path / "out",
    ]
    command = [require_program("plastimatch", "plastimatch"), "convert", *arguments, *options]
    subprocess.run(command, check=True, capture_output=True)
    actual = {path.stem: sitk.GetArrayFromImage(sitk.ReadImage(path)) > 0 for path in (tmp_path / "out").iterdir()}
    np.testing.assert_equal(actual, EXPECTED)


def test_the_structure_set_is_valid_and_unapproved(study):
    path = study[2]["structure_set"]
    assert (find_validation_errors(path), dcmread(path).ApprovalStatus) == ([], "UNAPPROVED")


def test_the_seg_beside_it_has_the_same_regions(study):
    paths, _, files = study
    uids = [dcmread(path).SOPInstanceUID for path in paths]
    pixels = highdicom.seg.segread(files["segmentation"]).get_pixels_by_source_instance(uids)
    np.testing.assert_array_equal(np.moveaxis(pixels, -1, 0), list(EXPECTED.values()))


def test_a_copy_of_it_comes_back_as_the_same_masks(study, tmp_path):
    paths, image, files = study
    copy = dcmread(files["structure_set"])
    copy.SOPInstanceUID = generate_uid()
    copy.save_as(tmp_path / "copy.dcm")
    (task,) = plan_study([read_instance(path) for path in (*paths, tmp_path / "copy.dcm")], CONFIGURATION.rules).tasks
    np.testing.assert_equal([*read_correction(task.correction, image, sitk.Transform()).values()], [*EXPECTED.values()])


def test_no_structure_set_is_written_by_default(study, tmp_path):
    issued = build_test_report(create_threshold_analysis(study[0], tmp_path), tmp_path)
    assert "segmentation" in (kinds := {series.kind for series in issued.series}) and "structure_set" not in kinds


@settings(max_examples=30, derandomize=True)
@given(arrays(bool, (9, 9), elements=st.booleans(), fill=st.nothing()))
def test_the_polygons_of_any_mask_enclose_exactly_its_pixels(mask):
    centres = np.argwhere(np.ones_like(mask))[:, ::-1] + (0.001, 0.0003)
    counts = sum((Polygon(ring).contains_points(centres) for ring in trace_polygons(mask)), np.zeros(mask.size, int))
    np.testing.assert_array_equal(counts.reshape(mask.shape), mask)
