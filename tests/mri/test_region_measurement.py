"""Measuring by region, on simulated heads: which sequence each region is measured and drawn on, and when it is not."""

import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread

from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.analysis import Analysis, MeasuredMri
from gbm_cds.domain.mri import CAVITY, ENHANCING, T1C_LABELS_FILE, VolumeError
from gbm_cds.mri.preprocessing.resampling import compute_positions_mm, create_image_on_grid
from gbm_cds.mri.preprocessing.study import PreprocessedStudy, move_to_reference
from gbm_cds.mri.segmentation import tumour
from gbm_cds.mri.segmentation.segmenter import load_segmenter
from gbm_cds.pipeline.measurement import measure_task, select_segmenter_model
from gbm_cds.pipeline.planning import plan_study
from tests.support.cases import CONFIGURATION, build_test_report
from tests.support.scans import create_visit, simulate_volume, write_series
from tests.support.segmentations import build_manual_seg

RULES = CONFIGURATION.rules


def measure_paths(paths, directory):
    instances = [read_instance(path) for path in paths]
    (task,) = plan_study(instances, RULES).tasks
    mri = MeasuredMri(key="mri", task=task, measurement=measure_task(task, RULES.models, directory / "mri"))
    return Analysis(study=instances[0].study, mri=mri, sample_path=str(paths[0]))


def read_segs(issued, directory):
    return [dcmread(directory / series.files[0]) for series in issued.series if series.kind == "segmentation"]


def get_finding(issued, name):
    return next(finding for finding in issued.report.findings if finding.name == name)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A FLAIR, and a T1 with contrast on other voxels."""
    directory, visit = tmp_path_factory.mktemp("study"), create_visit()
    paths = {
        "flair": write_series(visit, directory / "flair"),
        "t1c": write_series(visit, directory / "t1c", "t1c", simulate_volume("t1c")[3:, 2:]),
    }
    analysis = measure_paths([*paths["flair"], *paths["t1c"]], directory)
    return paths, directory, build_test_report(analysis, directory)


def test_enhancement_is_measured_and_drawn_on_the_t1_with_contrast(study):
    paths, directory, issued = study
    on_flair, on_t1c = read_segs(issued, directory)
    assert [segment.SegmentLabel for segment in on_flair.SegmentSequence] == ["FLAIR abnormality"]
    assert [segment.SegmentLabel for segment in on_t1c.SegmentSequence] == ["Enhancing lesion", "Lesion core"]
    assert on_t1c.ReferencedSeriesSequence[0].SeriesInstanceUID == dcmread(paths["t1c"][0]).SeriesInstanceUID
    sources = [dcmread(path) for path in paths["t1c"]]
    mask = highdicom.seg.Segmentation.from_dataset(on_t1c).get_pixels_by_source_instance(
        [source.SOPInstanceUID for source in sources], segment_numbers=[1]
    )[..., 0]
    enhancing = get_finding(issued, "enhancing_volume")
    assert enhancing.value == pytest.approx(mask.sum() * 0.016, rel=1e-3)
    assert enhancing.interval[0] < enhancing.value < enhancing.interval[1]
    # The phantom's enhancing tissue has a signal of 960, and its brain at most 545.
    assert np.median(np.stack([source.pixel_array for source in sources])[mask > 0]) > 700
    assert [series.kind for series in issued.series].count("overlay") == 2
    assert issued.report.lesions[0].location.startswith("left frontal")


def test_a_correction_on_the_t1_with_contrast_is_measured_on_its_own_voxels(study, tmp_path):
    paths, directory, issued = study
    mask = sitk.GetArrayFromImage(sitk.ReadImage(directory / "mri" / T1C_LABELS_FILE)) == ENHANCING
    mask[: int(np.argwhere(mask)[:, 0].mean())] = False
    build_manual_seg(paths["t1c"], {"Enhancing tumour": mask}).save_as(tmp_path / "seg.dcm", enforce_file_format=True)
    corrected = measure_paths([*paths["flair"], *paths["t1c"], tmp_path / "seg.dcm"], tmp_path).mri.measurement
    assert corrected.part_volumes_ml["enhancing"] == pytest.approx(mask.sum() * 0.016, rel=1e-3)
    assert corrected.volume_ml == pytest.approx(get_finding(issued, "tumour_volume").value, rel=0.01)


def test_a_study_without_a_flair_gets_an_enhancing_volume_and_no_whole_volume(study, tmp_path):
    paths, _, complete = study
    issued = build_test_report(measure_paths(paths["t1c"], tmp_path), tmp_path)
    assert "no usable FLAIR" in get_finding(issued, "tumour_volume").abstained
    expected_ml = get_finding(complete, "enhancing_volume").value
    assert get_finding(issued, "enhancing_volume").value == pytest.approx(expected_ml, rel=0.25)
    assert [seg.SegmentSequence[0].SegmentLabel for seg in read_segs(issued, tmp_path)] == ["Enhancing lesion"]


def segment_probabilities(monkeypatch, **boxes):
    """Segment a cube of 2 mm voxels in which the network gives each region's (box, probability) pairs."""
    grid, maps = sitk.Image([30] * 3, sitk.sitkFloat32), np.zeros((4, 30, 30, 30), np.float32)
    grid.SetSpacing([2] * 3)
    for region, pairs in boxes.items():
        for box, probability in pairs:
            maps[tumour.OUTPUTS.index(region)][box] = probability
    monkeypatch.setattr(tumour, "predict_region_probabilities", lambda *_: maps)
    scans = dict.fromkeys(("flair", "t1c"), grid)
    aligned = dict.fromkeys(scans, sitk.GetArrayFromImage(grid))
    study = PreprocessedStudy("flair", scans, {}, {}, grid, np.ones(maps.shape[1:], bool), aligned)
    result = tumour.segment_tumour(study, load_segmenter(select_segmenter_model(RULES.models)))
    return np.bincount(sitk.GetArrayFromImage(result.labels["t1c"]).ravel(), minlength=5), result.region_abstentions


def test_a_nodule_is_kept_where_the_flair_is_quiet(monkeypatch):
    counts, abstentions = segment_probabilities(monkeypatch, enhancing=[(np.s_[5:9, 5:9, 5:8], 0.9)])
    assert (counts[ENHANCING], abstentions) == (48, {})


@pytest.mark.parametrize(("tumour_probability", "expected"), [(0.3, (1000, 7000)), (0.7, (0, 8000))])
def test_a_cavity_is_in_no_tumour_volume_and_never_overrules_tumour(monkeypatch, tumour_probability, expected):
    inner, outer = np.s_[10:20, 10:20, 10:20], np.s_[5:25, 5:25, 5:25]
    counts, _ = segment_probabilities(
        monkeypatch, whole=[(outer, 0.99), (inner, tumour_probability)], cavity=[(inner, 0.9)]
    )
    assert (counts[CAVITY], counts[1:CAVITY].sum()) == expected


def test_oedema_that_runs_off_the_scan_leaves_the_enhancing_volume(monkeypatch):
    counts, abstentions = segment_probabilities(
        monkeypatch, whole=[(np.s_[:20, 5:25, 5:25], 0.99)], enhancing=[(np.s_[10:15, 10:15, 10:15], 0.9)]
    )
    assert counts[ENHANCING] == 125 and set(abstentions) == {"whole", "oedema"}
    assert "beyond the edge of the FLAIR" in abstentions["whole"]


@pytest.mark.parametrize(("region", "side"), [("whole", 12), ("enhancing", 5)])
def test_a_doubtful_lesion_is_an_abstention_for_its_region_not_a_zero(monkeypatch, region, side):
    counts, abstentions = segment_probabilities(monkeypatch, **{region: [((slice(5, 5 + side),) * 3, 0.7)]})
    assert not counts[1:].any() and "unsure whether" in abstentions[region]
    assert {"whole", "enhancing"} & set(abstentions) == {region}


def test_a_moved_header_puts_each_voxel_where_the_transform_finds_it():
    image = create_image_on_grid(np.zeros((4, 5, 6), np.uint8), sitk.DICOMOrient(sitk.Image([4, 6, 5], 1), "PSL"))
    transform = sitk.Euler3DTransform((3, -8, 20), 0.2, -0.1, 0.3, (5, 6, -7))
    index = np.array([[3, 1, 4]])
    moved_point = compute_positions_mm(move_to_reference(image, transform), index)[0]
    assert transform.TransformPoint(moved_point) == pytest.approx(compute_positions_mm(image, index)[0])


def test_an_interval_is_relative_for_a_large_volume_and_absolute_for_a_small_one():
    error = VolumeError(log_error=np.log(2) / 1.959964, absolute_ml=1 / 1.959964)
    actual = [bound for volume_ml in (40, 0.5) for bound in error.get_interval_ml(volume_ml)]
    assert actual == pytest.approx([20, 80, 0, 1.5])
    assert VolumeError(log_error=0.2).get_interval_ml(0.5) is None
