"""The default encoder on ONNX Runtime. Its int8 form is built once, from activation ranges measured on gliomas."""

import hashlib
import logging
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.slide.arrays import Floats, Pixels
from gbm_cds.slide.encoding.hub import DEFAULT_WEIGHTS, WEIGHTS_FILE, get_encoder_directory
from gbm_cds.slide.recipe import DEFAULT_ENCODER

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when ONNX Runtime is imported

CALIBRATION_DIRECTORY = Path(__file__).parent / "calibration"
RANGES_PATH, REFERENCE_PATH = CALIBRATION_DIRECTORY / "ranges.json", CALIBRATION_DIRECTORY / "reference.safetensors"
GRAPH_VERSION = 2
CACHED_PATCH_COUNT = 64  # 1.2 MB each at 256 px


class Fp32Encoder:
    """Remembers the activations of its latest patches, so that Grad-CAM on a small slide encodes nothing again."""

    def __init__(self, thread_count: int) -> None:
        from onnx import TensorProto, helper

        from gbm_cds.slide.encoding.resnet_graph import ACTIVATIONS

        graph = _load_graph()
        graph.graph.output.append(helper.make_tensor_value_info(ACTIVATIONS, TensorProto.FLOAT, None))
        self._session = _create_session(graph.SerializeToString(), thread_count)
        self._run_cached = lru_cache(maxsize=CACHED_PATCH_COUNT)(self._run_session)

    def __call__(self, patches: Pixels) -> Floats:
        return np.stack([self.encode_with_activations(patch)[0] for patch in patches])

    def encode_with_activations(self, patch: Pixels) -> tuple[Floats, Floats]:
        """Return the features of `patch`, and the [channel, row, column] activations that they are the mean of."""
        return self._run_cached(patch.tobytes(), patch.shape)

    def _run_session(self, content: bytes, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        features, activations = self._session.run(None, {"patch": np.frombuffer(content, np.uint8).reshape(1, *shape)})
        return features[0], activations[0]


def create_int8_encoder(thread_count: int) -> Callable[[Pixels], Floats]:
    session = _create_session(get_int8_model_path(), thread_count)
    # One patch at a time stays in the processor's cache, and is no slower than a batch.
    return lambda patches: np.concatenate([session.run(None, {"patch": patch[None]})[0] for patch in patches])


def _load_graph() -> Any:
    from gbm_cds.slide.encoding.resnet_graph import build_resnet_graph

    return build_resnet_graph(load_file(get_encoder_directory(DEFAULT_ENCODER) / WEIGHTS_FILE))


def _create_session(graph: Path | bytes, thread_count: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle cores decode tiles
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def get_int8_model_path() -> Path:
    from huggingface_hub import cached_assets_path

    key = hashlib.sha256(f"{DEFAULT_WEIGHTS} {GRAPH_VERSION}".encode() + RANGES_PATH.read_bytes()).hexdigest()[:16]
    path = Path(cached_assets_path("gbm-cds")) / f"resnet50-int8-{key}.onnx"
    if not path.exists():
        with write_atomically(path) as staging_path:
            quantise_model(staging_path, RANGES_PATH)
    return path


def quantise_model(output_path: Path, ranges_path: Path, examples: Any = None) -> None:
    """Write the int8 model to output_path. If ranges_path does not exist, measure the activation ranges on examples."""
    from onnxruntime import quantization

    logging.disable(logging.WARNING)  # it advises a preprocessing step that this graph has no use for
    try:
        quantization.quantize_static(
            _load_graph(),
            output_path,
            examples,
            quant_format=quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            per_channel=True,
            reduce_range=True,  # without it, sums overflow silently on processors with only AVX2
            activation_type=quantization.QuantType.QUInt8,
            calibration_cache_path=ranges_path,
        )
    finally:
        logging.disable(logging.NOTSET)
