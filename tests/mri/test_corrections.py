"""Manual segmentations: which are selected, how each format is read, and what each region replaces."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.mri import ABNORMAL, CAVITY, CORE, ENHANCING
from gbm_cds.mri.io.correction import read_correction
from gbm_cds.mri.segmentation.correction import correct_segmentation
from gbm_cds.mri.segmentation.tumour import TumourSegmentation
from gbm_cds.pipeline.measurement import measure_task
from gbm_cds.pipeline.planning import plan_study
from gbm_cds.reports.dicom.manual_segmentation import SEGMENT_LABELS, write_manual_segmentation
from tests.support.scans import create_visit, write_series
from tests.support.segmentations import build_manual_seg, build_structure_set

RULES = load_configuration(Site()).rules
GRID = sitk.Image([34, 30, 16], sitk.sitkUInt16)
GRID.SetSpacing((3.9, 3.5, 6))
GRID.SetOrigin((-40, 12, 7))
GRID.SetDirection(Rotation.from_euler("xyz", (12, -7, 25), degrees=True).as_matrix().ravel().tolist())
# A ring with an island in its hole, and a separate lesion on one slice.
MASK = np.zeros((16, 30, 34), bool)
MASK[3:7, 4:18, 6:24], MASK[4:6, 7:15, 9:20], MASK[4, 10:12, 12:15], MASK[12, 22:25, 3:8] = True, False, True, True


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_series(create_visit(), tmp_path_factory.mktemp("flair"), image=GRID)


def plan_with(paths, directory, *datasets):
    files = [directory / f"{dataset.SOPInstanceUID}.dcm" for dataset in datasets]
    for dataset, file in zip(datasets, files, strict=True):
        dataset.save_as(file, enforce_file_format=True)
    (task,) = plan_study([read_instance(path) for path in (*paths, *files)], RULES).tasks
    return task


def read_masks(paths, directory, dataset):
    return read_correction(plan_with(paths, directory, dataset).correction, GRID, sitk.Transform())


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_each_kind_of_seg_gives_the_mask_of_each_region(paths, tmp_path, kind):
    enhancing = np.roll(MASK, 4, axis=0) & ~MASK
    masks = read_masks(paths, tmp_path, build_manual_seg(paths, {"Edema": MASK, "Enhancing tumor": enhancing}, kind))
    np.testing.assert_equal(masks, {"oedema": MASK, "enhancing": enhancing})


@pytest.mark.parametrize(
    "measures",
    [
        {"SpacingBetweenSlices": 0, "SliceThickness": 0},
        {"SpacingBetweenSlices": 1, "SliceThickness": 1, "PixelSpacing": [1, 1]},
        {"SpacingBetweenSlices": -6, "PixelSpacing": [3.9, 3.5]},
    ],
)
def test_a_seg_with_wrong_spacing_is_placed_by_its_frame_positions(paths, tmp_path, measures):
    dataset = build_manual_seg(paths, {"Tumour": MASK})
    dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].update(measures)
    np.testing.assert_equal(read_masks(paths, tmp_path, dataset), {"whole": MASK})


def test_a_seg_without_positions_is_placed_by_its_source_images(paths, tmp_path):
    dataset = build_manual_seg(paths, {"Tumour": MASK})
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        del groups.PlanePositionSequence
    np.testing.assert_equal(read_masks(paths, tmp_path, dataset), {"whole": MASK})


def test_a_structure_set_keeps_its_holes_and_islands(paths, tmp_path):
    np.testing.assert_equal(read_masks(paths, tmp_path, build_structure_set(paths, MASK)), {"whole": MASK})


def test_contours_on_alternate_slices_stand_for_the_slices_between(tmp_path):
    grid = sitk.Image([30, 30, 32], sitk.sitkUInt16)
    grid.SetSpacing((3.5, 3.5, 3))
    paths, mask = write_series(create_visit(), tmp_path, image=grid), np.zeros((32, 30, 30), bool)
    mask[10:20:2, 5:15, 5:15] = True
    correction = plan_with(paths, tmp_path, build_structure_set(paths, mask)).correction
    assert read_correction(correction, grid, sitk.Transform())["whole"].sum() == 1000


def test_a_seg_that_lies_outside_the_images_is_an_abstention(paths, tmp_path):
    dataset = build_manual_seg(paths, {"Tumour": MASK})
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        groups.PlanePositionSequence[0].ImagePositionPatient[0] = 400
    with pytest.raises(Abstention, match="series 50 can't be used"):
        read_masks(paths, tmp_path, dataset)


@pytest.mark.parametrize(
    ("region", "labels"),
    {
        "whole": ("Tumor", "Whole tumour", "FLAIR abnormality", "WT", "glioma", "Tumor + edema", "Lesion 2"),
        "enhancing": ("Enhancing tumour", "ET", "CE tumor", "contrast-enhancing lesion", "Tumor_T1c"),
        "non_enhancing": ("Non-enhancing tumour", "nonenhancing lesion"),
        "necrosis": ("Necrosis", "necrotic tumor core", "NCR", "Non-enhancing tumor core"),
        "oedema": ("Edema", "peritumoral oedema", "Ödem", "SNFH", "Surrounding non-enhancing FLAIR hyperintensity"),
        "core": ("Tumour core", "TC"),
        "cavity": ("Resection cavity", "tumor bed"),
        None: ("Segment 1", "Brainstem", "PTV tumour", "GTV", "Tumor + 2 cm", "Brain minus PTV"),
    }.items(),
)
def test_a_label_names_its_region(region, labels):
    rules = RULES.routing
    actual = {label: rules.corrected_regions.classify_label(label, rules.corrected_outline) for label in labels}
    assert actual == dict.fromkeys(labels, region)


def test_the_newest_correction_of_each_region_applies(paths, tmp_path):
    labels = ("Tumour", "Enhancing", "Tumour")
    datasets = [build_manual_seg(paths, {label: MASK}, series_number=50 + index) for index, label in enumerate(labels)]
    corrections = plan_with(paths, tmp_path, *datasets).corrections
    assert [(item.instance.series_number, item.regions) for item in corrections] == [
        (51, ("enhancing",)),
        (52, ("whole",)),
    ]


def test_each_unused_segmentation_is_explained(paths, tmp_path):
    unnamed, automatic, elsewhere = (
        build_manual_seg(paths, {label: MASK}) for label in ("Segment 1", "Tumor", "Tumor")
    )
    automatic.SegmentSequence[0].update({"SegmentAlgorithmType": "AUTOMATIC", "SegmentAlgorithmName": "Vendor"})
    elsewhere.ReferencedSeriesSequence[0].SeriesInstanceUID = elsewhere.FrameOfReferenceUID = "2.25.1"
    task = plan_with(paths, tmp_path, unnamed, automatic, elsewhere)
    assert task.correction is None
    for reason in ('"Segment 1" in series 50 was not used', "another program's automatic", "not drawn on a usable"):
        assert any(reason in note for note in task.notes)


def test_a_copy_of_our_seg_is_a_correction_only_if_it_was_edited(paths, tmp_path):
    dataset = build_manual_seg(paths, {"FLAIR abnormality": MASK})
    dataset.SegmentSequence[0].update({"SegmentAlgorithmType": "AUTOMATIC", "SegmentAlgorithmName": "tumour_volume"})
    correction = plan_with(paths, tmp_path, dataset).correction
    automatic = TumourSegmentation({"flair": sitk.GetImageFromArray(MASK.astype(np.uint8))}, 0, {})
    edited = MASK.copy()
    edited[12] = False
    for mask, expected in ((MASK, ()), (edited, ("whole",))):
        result = correct_segmentation(automatic, False, [(correction, {"flair": {"whole": mask}})])
        assert (result.manual_regions, sitk.GetArrayFromImage(result.labels["flair"]).sum()) == (expected, mask.sum())


def test_removing_one_lesion_on_the_flair_leaves_the_enhancement_of_another_whole(paths, tmp_path):
    """On the T1's finer voxels, each lesion reaches beyond its one voxel of the FLAIR."""
    flair, t1c = np.zeros((1, 1, 8), np.uint8), np.zeros((1, 1, 24), np.uint8)
    flair[..., [1, 6]] = t1c[..., 2:7] = t1c[..., 17:22] = ENHANCING
    images = {"flair": sitk.GetImageFromArray(flair), "t1c": sitk.GetImageFromArray(t1c)}
    images["flair"].SetSpacing((3, 1, 1))
    images["flair"].SetOrigin((1, 0, 0))
    whole = np.arange(8).reshape(flair.shape) == 1
    correction = plan_with(paths, tmp_path, build_manual_seg(paths, {"Tumour": MASK})).correction
    masks = {"flair": {"whole": whole}, "t1c": {"whole": whole.repeat(3, -1)}}
    result = correct_segmentation(TumourSegmentation(images, 0, {}), True, [(correction, masks)])
    assert np.flatnonzero(sitk.GetArrayFromImage(result.labels["t1c"])).tolist() == [2, 3, 4, 5, 6]


def correct_row(paths, tmp_path, network_row, **rows):
    """Apply masks, written as strings of voxels, to a row of network labels, or to an abstention if it is None."""
    labels = sitk.GetImageFromArray(np.array([[network_row or [0] * 6]], np.uint8))
    labels.SetSpacing((10, 10, 10))
    automatic = TumourSegmentation({"flair": labels}, 0, {} if network_row else {"whole": "The network is unsure."})
    masks = {region: np.array([[[voxel == "x" for voxel in row]]]) for region, row in rows.items()}
    correction = plan_with(paths, tmp_path, build_manual_seg(paths, {"Tumour": MASK})).correction
    result = correct_segmentation(automatic, True, [(correction, {"flair": masks})])
    return sitk.GetArrayFromImage(result.labels["flair"]).ravel().tolist(), result


NETWORK_ROW = [0, ABNORMAL, CORE, ENHANCING, ENHANCING, 0]


@pytest.mark.parametrize(
    ("rows", "expected", "is_whole_manual"),
    [
        ({"enhancing": "....xx"}, [0, ABNORMAL, CORE, CORE, ENHANCING, ENHANCING], False),
        ({"whole": "xxxx.."}, [ABNORMAL, ABNORMAL, CORE, ENHANCING, 0, 0], True),
        ({"core": "...xx."}, [0, ABNORMAL, ABNORMAL, ENHANCING, ENHANCING, 0], False),
        ({"cavity": "..x..."}, [0, ABNORMAL, CAVITY, ENHANCING, ENHANCING, 0], False),
        ({"oedema": ".x....", "necrosis": "..x...", "enhancing": "...x.."}, [0, ABNORMAL, CORE, ENHANCING, 0, 0], True),
        ({"whole": "...xx.", "oedema": "..x..."}, [0, 0, ABNORMAL, ENHANCING, ENHANCING, 0], True),
        ({"whole": "......"}, [0] * 6, True),
    ],
)
def test_a_mask_replaces_only_its_region(paths, tmp_path, rows, expected, is_whole_manual):
    actual, result = correct_row(paths, tmp_path, NETWORK_ROW, **rows)
    assert (actual, "whole" in result.manual_regions) == (expected, is_whole_manual)


def test_the_parts_of_a_lesion_that_the_network_missed_are_not_reported(paths, tmp_path):
    actual, result = correct_row(paths, tmp_path, [ENHANCING, 0, 0, 0, 0, 0], whole="x..xx.")
    assert (actual, result.has_network_parts) == ([ABNORMAL, 0, 0, ABNORMAL, ABNORMAL, 0], False)


def test_only_a_whole_outline_stands_in_for_an_abstention(paths, tmp_path):
    actual, result = correct_row(paths, tmp_path, None, whole=".xx...")
    assert (actual, result.region_abstentions) == ([0, 1, 1, 0, 0, 0], {})
    _, result = correct_row(paths, tmp_path, None, enhancing=".xx...")
    assert result.manual_regions == ("enhancing",) and "outline the whole" in result.region_abstentions["whole"]


def test_an_enhancing_correction_leaves_the_whole_volume_to_the_network(tmp_path):
    paths = write_series(create_visit(), tmp_path)
    uncorrected = measure_task(plan_with(paths, tmp_path), RULES.models, tmp_path / "uncorrected")
    index, row, column = np.argwhere(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "uncorrected/labels.nrrd"))).mean(
        0
    )
    mask = np.zeros((40, 112, 96), bool)
    mask[int(index) : int(index) + 2, int(row) : int(row) + 5, int(column) : int(column) + 5] = True
    task = plan_with(paths, tmp_path, build_manual_seg(paths, {"Enhancing tumour": mask}))
    measurement = measure_task(task, RULES.models, tmp_path / "corrected")
    assert (measurement.volume_ml, measurement.is_corrected()) == (pytest.approx(uncorrected.volume_ml), False)
    assert measurement.part_volumes_ml == {"enhancing": pytest.approx(50 * 0.016)}
    assert measurement.is_corrected("enhancing")


@pytest.mark.parametrize("mask", [MASK, np.zeros_like(MASK)], ids=["drawn", "empty"])
def test_a_reviewers_masks_are_read_back_by_region(paths, tmp_path, mask):
    expected = {region: np.roll(mask, index, axis=2) for index, region in enumerate(SEGMENT_LABELS)}
    write_manual_segmentation(expected, plan_with(paths, tmp_path).scans["flair"], "Simulated", tmp_path / "edit.dcm")
    correction = plan_with([*paths, tmp_path / "edit.dcm"], tmp_path).correction
    np.testing.assert_equal(read_correction(correction, GRID, sitk.Transform()), expected)
