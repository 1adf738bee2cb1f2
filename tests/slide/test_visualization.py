"""Grad-CAM and the heatmap's colours."""

import numpy as np

from gbm_cds.config.site import Site
from gbm_cds.slide.visualization.rendering import build_colour_table
from tests.slide.simulated_slides import draw_signal_tissue


def load_grade_model():
    from gbm_cds.slide.inference.predictor import load_predictor

    return load_predictor(Site().models.select_model("predicted_grade_4"))


def test_no_heatmap_colour_is_near_the_grey_of_excluded_tissue():
    assert np.ptp(build_colour_table()[1:], axis=1).min() >= 100


def test_grad_cam_leaves_a_tear_and_its_edges_unmarked(encoder):
    from gbm_cds.slide.visualization.gradcam import compute_grad_cam

    model, patch = load_grade_model(), draw_signal_tissue([[1]], 0)[:256, :256].copy()
    patch[:, 120:140] = 240
    for positive in (True, False):
        saliency = compute_grad_cam(model.patching, model.head, patch, positive)
        assert (saliency[:, 115:145].max(), saliency.max()) == (0, 1)


def test_grad_cam_from_onnx_activations_is_that_of_torchs_autograd(encoder, monkeypatch):
    from gbm_cds.slide.visualization import gradcam

    model, patch = load_grade_model(), draw_signal_tissue([[1]], 0)[:256, :256].copy()
    actual = gradcam.compute_grad_cam(model.patching, model.head, patch, True)
    monkeypatch.setattr(gradcam, "load_encoder", lambda *_: None)
    np.testing.assert_allclose(actual, gradcam.compute_grad_cam(model.patching, model.head, patch, True), atol=0.01)
