import numpy as np
import pytest
import SimpleITK as sitk
from highdicom.legacy import LegacyConvertedEnhancedMRImage
from pydicom import dcmread
from pydicom.uid import generate_uid
from scipy.spatial.transform import Rotation

from gbm_cds.mri.preprocessing.resampling import compute_positions_mm
from tests.support.cases import build_test_report, create_threshold_analysis
from tests.support.dicom_tools import find_validation_errors, get_sr_number, iter_content_items, read_with_dcmqi
from tests.support.scans import create_visit, write_series

DIRECTIONS = {
    "axial": np.eye(3),
    "oblique": Rotation.from_euler("xyz", (20, -15, 30), degrees=True).as_matrix(),
    "slices from the top down": np.diag([1.0, 1, -1]),
    "flipped in plane": np.diag([-1.0, 1, 1]),
    "sagittal": np.array([[0.0, 0, -1], [1, 0, 0], [0, -1, 0]]),
}


def create_lesion_image(direction):
    """The lesion is an L, off centre, so that no mirroring or turn maps it onto itself."""
    voxels = np.full((10, 37, 29), 100, np.uint16)
    voxels[1:4, 5:20, 3:7] = voxels[1:3, 5:8, 7:15] = 900
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing((0.9, 1.3, 4))
    image.SetOrigin((-31, 17, 5))
    image.SetDirection(direction.ravel().tolist())
    return image


def get_lesion_points(mask):
    points = compute_positions_mm(mask, np.argwhere(sitk.GetArrayFromImage(mask)))
    return points[np.argsort(points @ (1, np.pi, np.e**3))]


@pytest.mark.parametrize(("name", "enhanced"), [*((name, False) for name in DIRECTIONS), ("oblique", True)])
def test_dcmqi_finds_the_seg_on_the_lesion(tmp_path, name, enhanced):
    image = create_lesion_image(DIRECTIONS[name])
    paths = write_series(create_visit(), tmp_path / "in", image=image)
    if enhanced:
        LegacyConvertedEnhancedMRImage([*map(dcmread, paths)], generate_uid(), 1, generate_uid(), 1).save_as(paths[0])
    issue = build_test_report(create_threshold_analysis(paths[:1] if enhanced else paths, tmp_path), tmp_path)
    seg = tmp_path / issue.find_series("segmentation").files[0]
    np.testing.assert_allclose(
        get_lesion_points(read_with_dcmqi(seg, tmp_path / "dcmqi")), get_lesion_points(image > 600), atol=0.01
    )
    assert find_validation_errors(seg) == find_validation_errors(tmp_path / issue.find_series("report").files[0]) == []
    (mark,) = (
        item
        for item in iter_content_items(dcmread(tmp_path / issue.find_series("report").files[0]))
        if item.ValueType == "SCOORD"
    )
    row, column = np.argwhere(sitk.GetArrayFromImage(image > 600)).mean(axis=0)[1:] + 0.5
    assert mark.GraphicData == pytest.approx([column, row], abs=0.01)


def test_dciodvfy_finds_no_error_though_the_source_lacks_what_it_may(tmp_path):
    visit = create_visit()
    paths = write_series(visit, tmp_path / "in", image=create_lesion_image(np.eye(3)))
    for path in paths:
        image = dcmread(path)
        del image.AccessionNumber, image.StudyID, image.PatientSex, image.FrameOfReferenceUID
        image.SpecificCharacterSet, image.PatientName = "ISO_IR 100", "SIMULIERT^Jörg"
        image.save_as(path)
    analysis = create_threshold_analysis(paths, tmp_path)
    issue = build_test_report(
        analysis, tmp_path, "Astrocytoma, IDH-mutant, CNS WHO grade 2.", build_test_report(analysis, tmp_path)
    )
    assert [result_series.kind for result_series in issue.series] == [
        "segmentation",
        "overlay",
        "radiomics",
        "report",
        "lesions",
        "charts",
        "pdf",
        "page",
    ]
    for file in (result_series.files[0] for result_series in issue.series):
        result = dcmread(tmp_path / file)
        assert find_validation_errors(tmp_path / file) == [], file
        assert (result.PatientName, result.StudyInstanceUID) == ("SIMULIERT^Jörg", visit.study_uid)
        assert "research" in result.SeriesDescription


def test_radiomic_features_carry_their_ibsi_codes(tmp_path):
    issue = build_test_report(
        create_threshold_analysis(
            write_series(create_visit(), tmp_path, image=create_lesion_image(np.eye(3))), tmp_path
        ),
        tmp_path,
    )
    document = dcmread(tmp_path / issue.find_series("radiomics").files[0])
    assert (get_sr_number(document, "RNU0"), get_sr_number(document, "ACUI")) == pytest.approx(
        (1234.56789, 1 / 3), rel=1e-12
    )


def test_the_overlay_has_the_patients_left_on_the_right_however_the_scan_was_stored(tmp_path):
    for name, yellow_on_the_right in (("axial", False), ("flipped in plane", True)):
        paths = write_series(create_visit(), tmp_path / name, image=create_lesion_image(DIRECTIONS[name]))
        issue = build_test_report(create_threshold_analysis(paths, tmp_path / name), tmp_path / name)
        pixels = dcmread(tmp_path / name / issue.find_series("overlay").files[0]).pixel_array[60:]
        assert (np.argwhere((pixels == (240, 228, 66)).all(axis=2))[:, 1].mean() > 256) == yellow_on_the_right
