"""Load the patch encoder for this machine, and check it against a stored reference output."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from safetensors.numpy import load_file

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.slide.arrays import Floats, Pixels
from gbm_cds.slide.encoding.backbone import Backbone
from gbm_cds.slide.encoding.onnx_encoder import REFERENCE_PATH, Fp32Encoder, create_int8_encoder
from gbm_cds.slide.recipe import DEFAULT_ENCODER

PatchEncoder = Callable[[Pixels], Floats]
# Correct int8 stays above this; int8 that overflows falls to about 0.96.
MIN_COSINE_SIMILARITY = 0.99


@lru_cache(maxsize=4)
def load_backbone(encoder: str, input_px: int | None) -> Backbone:
    return Backbone(encoder, input_px).requires_grad_(False)


@lru_cache(maxsize=4)
def load_encoder(encoder: str, input_px: int | None) -> PatchEncoder:
    if encoder != DEFAULT_ENCODER:
        return load_backbone(encoder, input_px).encode_patches
    on_gpu = torch.cuda.is_available()
    return _verify_default_encoder(
        load_backbone(encoder, None).encode_patches if on_gpu else Fp32Encoder(torch.get_num_threads())
    )


@lru_cache(maxsize=4)
def load_quantised_encoder(encoder: str) -> PatchEncoder | None:
    """Return the int8 encoder, or None where there is none or a GPU is faster."""
    if encoder != DEFAULT_ENCODER or torch.cuda.is_available():
        return None
    return _verify_default_encoder(create_int8_encoder(torch.get_num_threads()))


def _verify_default_encoder(encode: PatchEncoder) -> PatchEncoder:
    check_encoder(encode, load_file(REFERENCE_PATH)["response"])
    return encode


def encode_reference_pattern(encode: PatchEncoder) -> Floats:
    """Return the features that encode gives for a fixed pattern of violet spots on pink."""
    rows, columns = np.mgrid[:256, :256]
    spots = np.clip(np.sin(rows / 1.7 + np.sin(columns / 9)) * np.sin(columns / 1.3 + 2 * np.sin(rows / 13)), 0, 1)
    pattern = np.array([220, 150, 195]) - spots[..., None] ** 2 * np.array([130, 100, 60])
    return np.asarray(encode(pattern.astype(np.uint8)[None])[0])


def check_encoder(encode: PatchEncoder, reference: Floats) -> None:
    actual = encode_reference_pattern(encode)
    if not actual @ reference >= MIN_COSINE_SIMILARITY * np.linalg.norm(actual) * np.linalg.norm(reference):
        raise InvalidInputError(
            "The slide encoder doesn't reproduce its reference output on this machine; "
            "reinstall PyTorch and ONNX Runtime, and delete the directory that `gbm-cds models fetch` names."
        )
