import numpy as np
import pytest

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.slide.inference.aggregation import calibrate_scores, compute_weighted_vote
from gbm_cds.slide.recipe import SCREENING
from tests.slide.simulated_slides import draw_signal_tissue, read_pixels
from tests.support.requirements import require_shared_data


def compute_cosines(first, second):
    return (first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def compute_features(patches, max_patch_count=None):
    from gbm_cds.slide.encoding.feature_accumulator import FeatureAccumulator

    features = FeatureAccumulator(SCREENING, max_patch_count or len(patches))
    for start in range(0, len(patches), 5):
        features.add_patches(patches[start : start + 5])
    return features.finalize_features()


def test_a_small_slides_features_are_torchvisions(encoder):
    import torch
    import torchvision
    from safetensors.torch import load_file

    patches = np.stack(np.hsplit(draw_signal_tissue([[0, 1]], 0), 2))
    network = torchvision.models.resnet50().eval()
    network.load_state_dict(load_file(encoder / "model.safetensors"))
    network.layer4 = network.fc = torch.nn.Identity()
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    with torch.inference_mode():
        exact = network(normalise(torch.tensor(patches).permute(0, 3, 1, 2) / 255)).numpy()
    np.testing.assert_allclose(compute_features(patches), exact, atol=1e-4)
    # Also where curation leaves that few of a large slide.
    np.testing.assert_allclose(compute_features(patches, max_patch_count=1000), exact, atol=1e-4)


@pytest.mark.slow
def test_a_large_slides_int8_moves_no_probability_by_more_than_0_02(encoder):
    from gbm_cds.slide.encoding.encoder import load_encoder
    from gbm_cds.slide.inference.ood_detection import load_ood_detector
    from gbm_cds.slide.inference.predictor import load_predictor

    # None of these tiles set the int8 ranges.
    patches = np.stack(
        [read_pixels(path) for path in sorted(require_shared_data("slides/gbmatch/small").iterdir())[-480::3]]
    )
    actual, exact = compute_features(patches), load_encoder("resnet50", None)(patches)
    quantised = (actual != exact).any(axis=1)
    assert quantised.sum() == 160 - 64
    assert compute_cosines(actual, exact)[quantised].mean() >= 0.99
    assert compute_cosines(actual - exact.mean(axis=0), exact - exact.mean(axis=0))[quantised].mean() >= 0.98
    for name in ("predicted_grade_4", "predicted_idh_mutant"):
        model = load_predictor(Site().models.select_model(name))
        first, second = (
            calibrate_scores(model.head.score_bag(bag)[0], model.settings.calibration) for bag in (actual, exact)
        )
        assert abs(first - second) <= 0.02
    distances = load_ood_detector(Site().models.select_model("glioma_tissue")).compute_distances
    assert np.median(distances(actual[quantised]) / distances(exact[quantised])) == pytest.approx(1, abs=0.05)


def test_an_encoder_that_strays_from_its_reference_is_refused():
    from gbm_cds.slide.encoding.encoder import check_encoder

    with pytest.raises(InvalidInputError, match="doesn't reproduce its reference"):
        check_encoder(lambda patches: np.array([[1.0, 0.3]]), np.array([1.0, 0.0]))


def test_an_encoders_directory_must_hold_the_weights_that_were_pinned(tmp_path):
    from gbm_cds.slide.encoding.hub import get_encoder_directory, pin_encoder_version

    with pytest.raises(InvalidInputError, match="must hold timm's"):
        pin_encoder_version(str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_text("first")
    name = pin_encoder_version(str(tmp_path))
    (tmp_path / "model.safetensors").write_text("second")
    with pytest.raises(InvalidInputError, match="have changed"):
        get_encoder_directory(name)


def test_the_vote_weighs_each_patch_by_its_distance_from_one_half():
    assert compute_weighted_vote(np.array([0.9, 0.4, 0.5])) == pytest.approx((0.9 * 0.4 + 0.4 * 0.1) / 0.5)
    assert compute_weighted_vote(np.array([0.5, 0.5])) == 0.5
