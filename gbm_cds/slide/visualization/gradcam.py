"""Grad-CAM saliency maps of single patches (Selvaraju et al. 2017)."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from gbm_cds.slide.arrays import Floats, Pixels
from gbm_cds.slide.encoding.backbone import Backbone
from gbm_cds.slide.encoding.encoder import load_backbone, load_encoder
from gbm_cds.slide.encoding.onnx_encoder import Fp32Encoder
from gbm_cds.slide.inference.heads import ClassifierHead
from gbm_cds.slide.recipe import Patching

# A gap is bright and nearly colourless, on OpenCV's scales of 0 to 255; a lumen full of blood is deep red.
GAP_MAX_SATURATION, GAP_MIN_VALUE = 35, 190
BLOOD_MIN_HUE, BLOOD_MIN_SATURATION = 168, 140
# As fractions of the patch's side: the narrowest gap that counts, and how far around it the encoder reacts to its edge.
MIN_GAP_FRACTION, GAP_MARGIN_FRACTION = 1 / 50, 1 / 16


def compute_grad_cam(patching: Patching, head: ClassifierHead, patch: Pixels, positive: bool) -> Floats:
    """Return the saliency of the tissue of `patch` for the positive or negative class, from 0 to 1 for each pixel."""
    encoder = load_encoder(patching.encoder, patching.input_px)
    if isinstance(encoder, Fp32Encoder):
        activations, weights = _differentiate_head(encoder, head, patch)
    else:
        activations, weights = _differentiate_backbone(load_backbone(patching.encoder, patching.input_px), head, patch)
    coarse = torch.tensordot(weights if positive else -weights, activations, 1).cpu().numpy()
    saliency, tissue_weights = cv2.resize(coarse, patch.shape[1::-1]), _compute_tissue_weights(patch)
    # The head centres its features, so only differences within the patch's tissue mean anything.
    baseline = np.quantile(saliency[::4, ::4], 0.5, weights=tissue_weights[::4, ::4] + 1e-6, method="inverted_cdf")
    saliency = np.maximum(saliency - baseline, 0) * tissue_weights
    return np.asarray(saliency / max(saliency.max(), 1e-12))


def _compute_tissue_weights(patch: Pixels) -> Floats:
    """Return 0 in and beside tears and vessel lumens, whose edges excite any encoder, rising to 1 in solid tissue."""
    hue, saturation, value = cv2.split(cv2.cvtColor(np.ascontiguousarray(patch), cv2.COLOR_RGB2HSV))
    is_gap = (saturation < GAP_MAX_SATURATION) & (value > GAP_MIN_VALUE)
    is_blood = (hue >= BLOOD_MIN_HUE) & (saturation > max(BLOOD_MIN_SATURATION, 1.3 * np.median(saturation)))
    kernel = np.ones((max(1, round(len(patch) * MIN_GAP_FRACTION)),) * 2, np.uint8)
    gaps = cv2.morphologyEx((is_gap | is_blood).astype(np.uint8), cv2.MORPH_OPEN, kernel)
    gaps[[0, -1]] = gaps[:, [0, -1]] = 1  # the patch's own border is an edge too
    distances = cv2.distanceTransform((gaps == 0).astype(np.uint8), cv2.DIST_L2, 3)
    return np.asarray(np.clip(distances / (len(patch) * GAP_MARGIN_FRACTION) - 0.5, 0, 1))


def _differentiate_head(encoder: Fp32Encoder, head: ClassifierHead, patch: Pixels) -> tuple[Tensor, Tensor]:
    """Return activations and channel weights. Under average pooling, the weights are the head's own gradient."""
    features, activations = map(torch.tensor, encoder.encode_with_activations(patch))
    with torch.enable_grad():
        (weights,) = torch.autograd.grad(head.compute_log_odds(features.requires_grad_()[None]).sum(), features)
    return activations, weights


def _differentiate_backbone(backbone: Backbone, head: ClassifierHead, patch: Pixels) -> tuple[Tensor, Tensor]:
    """Return the [channel, row, column] activations of `patch`, and each channel's mean gradient."""
    network = backbone.network
    with torch.enable_grad():
        if hasattr(network, "num_prefix_tokens") and hasattr(network, "blocks"):
            # A vision transformer may pool only its class token, which sees the others in its last block.
            captured: list[Tensor] = []

            def capture_activations(module: object, inputs: object, output: Tensor) -> Tensor:
                captured.append(output.detach().requires_grad_())
                return captured[0]

            with network.blocks[-2].register_forward_hook(capture_activations):
                features = backbone(patch[None])
            activations = captured[0]
        else:
            activations = network.forward_features(backbone.preprocess_patches(patch[None])).detach().requires_grad_()
            features = network.forward_head(activations)
        (gradients,) = torch.autograd.grad(head.compute_log_odds(features.to(head.centre.device)).sum(), activations)
    activation_maps, gradient_maps = (
        _convert_to_channels_first(network, tensor.detach()[0]) for tensor in (activations, gradients)
    )
    return activation_maps, gradient_maps.mean(dim=(1, 2))


def _convert_to_channels_first(network: object, tensor: Tensor) -> Tensor:
    """Return tensor as channels by rows by columns, from any of timm's three layouts."""
    if tensor.ndim == 2:
        tokens = tensor[getattr(network, "num_prefix_tokens", 0) :]
        return tokens.T.reshape(-1, math.isqrt(len(tokens)), math.isqrt(len(tokens)))
    return tensor.permute(2, 0, 1) if getattr(network, "output_fmt", "") == "NHWC" else tensor
