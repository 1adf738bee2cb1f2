"""The shipped segmenter on simulated heads, which proves the machinery. Its accuracy is on its card."""

import numpy as np
import pytest
import SimpleITK as sitk

from gbm_cds.config.site import Site
from gbm_cds.demo.head_phantom import HeadPhantom, SimulatedTumour
from gbm_cds.demo.scanner import simulate_scan
from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.mri import ENHANCING
from gbm_cds.domain.sequences import SEQUENCES
from gbm_cds.mri.measurement import lesions
from gbm_cds.mri.measurement.midline import Midline, find_midline
from gbm_cds.mri.preprocessing.resampling import compute_positions_mm, create_image_on_grid
from gbm_cds.mri.preprocessing.study import preprocess_study
from gbm_cds.mri.segmentation.segmenter import load_segmenter
from gbm_cds.mri.segmentation.tumour import segment_tumour, select_confident_lesions
from gbm_cds.pipeline.measurement import select_segmenter_model
from tests.support.requirements import require_shared_data
from tests.support.scans import LEFT_FRONTAL, compute_dice, create_phantom, simulate_volume

MODEL = select_segmenter_model(Site().models)


def segment_scans(scans):
    network = load_segmenter(MODEL)
    prepared = preprocess_study(scans, network)
    return prepared, segment_tumour(prepared, network).labels["flair"]


def test_a_head_with_a_skull_and_all_four_sequences_is_segmented_with_its_enhancing_part():
    prepared, labels = segment_scans({name: simulate_volume(name) for name in SEQUENCES})
    truth = sitk.Resample(create_phantom().get_segmentation(), labels, interpolator=sitk.sitkNearestNeighbor)
    assert set(prepared.aligned) == set(SEQUENCES)
    assert compute_dice(sitk.GetArrayFromImage(labels), sitk.GetArrayFromImage(truth)) > 0.85
    assert (sitk.GetArrayFromImage(labels) == ENHANCING).any()


def test_every_lesion_is_found_on_its_own_side():
    two = HeadPhantom.create_with_tumours(
        SimulatedTumour(LEFT_FRONTAL, 22, False), SimulatedTumour((-32, 35, 20), 15, False)
    )
    prepared, labels = segment_scans({"flair": simulate_scan(two, "flair", np.random.default_rng(0))})
    midline = find_midline(prepared.aligned["flair"], prepared.brain, prepared.grid)
    assert [lesions.measure_lesion(mask, midline).side for mask in lesions.split_lesions(labels)] == ["left", "right"]


def test_a_brain_without_tumour_gets_an_empty_segmentation():
    assert not sitk.GetArrayFromImage(segment_scans({"flair": simulate_volume(radius_mm=0)})[1]).any()


@pytest.mark.parametrize(
    ("ml", "probability", "fate"),
    [(2, 0.95, "outlined"), (2, 0.85, "doubtful"), (2, 0.7, "dropped"), (20, 0.9, "outlined"), (20, 0.7, "doubtful")],
)
def test_a_piece_is_outlined_or_pointed_out_by_its_size_and_the_networks_confidence(ml, probability, fate):
    probabilities = np.zeros((30, 30, 30), np.float32)
    probabilities[5 : 5 + ml, 5:15, 5:15] = probability
    mask, doubtful_ml = select_confident_lesions(probabilities, 0.01, load_segmenter(MODEL).settings)
    assert (mask.sum() / 100, doubtful_ml) == (ml * (fate == "outlined"), ml * (fate == "doubtful"))


def test_a_cyst_under_the_skull_stays_inside_the_brain():
    flair = simulate_volume(radius_mm=0)
    voxels = sitk.GetArrayFromImage(flair)
    whole = preprocess_study({"flair": flair}, load_segmenter(MODEL))
    inside = compute_positions_mm(whole.grid, np.argwhere(whole.brain))
    centre = inside[np.argmax(inside @ (1, -1, 1))] - 32 * np.array((1, -1, 1)) / 3**0.5
    everywhere = compute_positions_mm(flair, np.argwhere(np.ones(voxels.shape)))
    distances = np.linalg.norm(everywhere - centre, axis=1).reshape(voxels.shape)
    voxels[distances < 27], voxels[distances < 21] = 1.7 * np.median(whole.aligned["flair"][whole.brain]), 0
    mask = preprocess_study({"flair": create_image_on_grid(voxels, flair)}, load_segmenter(MODEL)).brain[whole.brain]
    assert mask[np.linalg.norm(inside - centre, axis=1) < 27].mean() > 0.95


def create_noise_image():
    return create_image_on_grid(
        np.random.default_rng(0).uniform(0, 500, simulate_volume().GetSize()[::-1]).astype(np.float32),
        simulate_volume(),
    )


@pytest.mark.parametrize(
    "scans",
    [
        lambda: {"flair": simulate_volume()[:, :, :24]},
        lambda: {"flair": create_noise_image()},
        lambda: {"flair": simulate_volume() * 0},
        lambda: {"flair": simulate_volume(), "t2": create_noise_image()},
    ],
    ids=["the top is cut off", "noise", "black", "nothing aligns"],
)
def test_a_bad_scan_is_an_abstention(scans):
    with pytest.raises(Abstention):
        segment_scans(scans())


@pytest.mark.parametrize("sequence", ["t1", "t2"])
def test_after_a_shift_of_10_mm_and_10_degrees_a_real_scan_is_aligned_within_1_mm(sequence):
    case = next(require_shared_data("mri/brats_full").iterdir())
    flair, still = (sitk.ReadImage(case / f"{name}.nii.gz", sitk.sitkFloat32) for name in ("flair", sequence))
    centre = flair.TransformContinuousIndexToPhysicalPoint((120, 120, 77))
    motion = sitk.Euler3DTransform(centre, *np.radians((6, -5, 6.3)), (6, -6, 5.3))
    moved = sitk.BinShrink(sitk.Resample(still, motion.GetInverse()), [1, 1, 5])
    prepared = preprocess_study({"flair": flair, sequence: moved}, load_segmenter(MODEL))
    points = compute_positions_mm(prepared.grid, np.argwhere(prepared.brain)[::500]).tolist()
    errors = [
        np.subtract(prepared.transforms[sequence].TransformPoint(point), motion.TransformPoint(point))
        for point in points
    ]
    assert np.linalg.norm(errors, axis=1).max() < 1


def test_an_ellipsoids_volume_and_diameters_are_those_of_its_formula():
    z, y, x = np.ogrid[-20:21, -40:41, -40:41]
    turned = (x + y) / 2**0.5, (x - y) / 2**0.5
    mask = sitk.GetImageFromArray(((turned[0] / 30) ** 2 + (turned[1] / 18) ** 2 + (z / 12) ** 2 <= 1).astype(np.uint8))
    lesion = lesions.measure_lesion(mask, Midline(np.array([200.0, 0, 0]), np.array([1.0, 0, 0])))
    assert (lesion.side, lesion.volume_ml) == ("right", pytest.approx(4 / 3 * np.pi * 30 * 18 * 12 / 1000, rel=0.02))
    assert (lesion.long_diameter_mm, lesion.perpendicular_diameter_mm) == pytest.approx((60, 36), abs=1)
