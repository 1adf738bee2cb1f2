"""The usual ways to encode patches, each on the same weights as ours."""

import copy
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from safetensors.torch import load_file
from torch.fx.experimental.optimization import fuse

from benchmarks.timing import measure_cpu_seconds
from gbm_cds.slide.arrays import Floats, Pixels
from gbm_cds.slide.encoding.hub import WEIGHTS_FILE, get_encoder_directory
from gbm_cds.slide.recipe import DEFAULT_ENCODER

PREPARE = torchvision.transforms.Compose(
    [torchvision.transforms.ToTensor(), torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
)
CLAM_BATCH = 32
TIATOOLBOX = """
import sys, time, numpy as np, torch, torchvision
from safetensors.torch import load_file
from tiatoolbox.models.architecture.vanilla import CNNBackbone
from tiatoolbox.models.engine.deep_feature_extractor import DeepFeatureExtractor
import tiatoolbox.models.architecture.vanilla as vanilla
torch.set_num_threads(1)
network = torchvision.models.resnet50()
network.load_state_dict(load_file(sys.argv[1]))
vanilla._get_architecture = lambda *_, **__: torch.nn.Sequential(*list(network.children())[:7])
model = CNNBackbone("resnet50")
model.preproc_func = lambda patch: np.float32((patch / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
engine, patches = DeepFeatureExtractor(model, num_workers=0, verbose=False), np.load(sys.argv[2])
start = time.process_time()
found = engine.run(patches, patch_input_shape=(256, 256), input_resolutions=[{"units": "baseline", "resolution": 1}])
features = np.reshape(found["features"], (-1, 1024))
np.savez(sys.argv[3], features=features, seconds=time.process_time() - start)
"""


@contextmanager
def use_one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def encode_as_clam(patches: Pixels) -> Floats:
    return _encode_batches(_load_resnet(), patches, CLAM_BATCH)


def select_fastest_torch_variant(trial: Pixels) -> tuple[str, Callable[[Pixels], Floats]]:
    """The form that is fastest on these patches."""
    return min(_list_torch_variants(), key=lambda tuning: _measure_warm_seconds(tuning[1], trial))


def run_tiatoolbox(patches: Pixels) -> tuple[float, Floats] | None:
    """It pins its own torch, so TIATOOLBOX_PYTHON names an interpreter that has it."""
    if not (python := os.environ.get("TIATOOLBOX_PYTHON")):
        return None
    with tempfile.TemporaryDirectory() as directory:
        files = (
            get_encoder_directory(DEFAULT_ENCODER) / WEIGHTS_FILE,
            Path(directory, "patches.npy"),
            Path(directory, "found.npz"),
        )
        np.save(files[1], patches)
        subprocess.run([python, "-c", TIATOOLBOX, *files], check=True, stdout=subprocess.DEVNULL)
        with np.load(files[2]) as output:
            return float(output["seconds"]), output["features"]


def describe_cosine_similarity(ours: Floats, exact: Floats) -> str:
    plain, centred = (
        torch.cosine_similarity(torch.tensor(ours - centre), torch.tensor(exact - centre)).mean()
        for centre in (0, exact.mean(axis=0))
    )
    return (
        f"mean cosine with fp32 {plain:.4f}, centred {centred:.4f}{', missed' * bool(plain < 0.99 or centred < 0.98)}"
    )


@cache
def _load_resnet() -> Any:
    network = torchvision.models.resnet50().eval()
    network.load_state_dict(load_file(get_encoder_directory(DEFAULT_ENCODER) / WEIGHTS_FILE))
    network.layer4 = network.fc = torch.nn.Identity()
    return network


def _encode_batches(network: Any, patches: Pixels, batch: int, **form: Any) -> Floats:
    with torch.no_grad():
        batches = (
            torch.stack([*map(PREPARE, patches[start : start + batch])]) for start in range(0, len(patches), batch)
        )
        return np.concatenate([network(images.to(**form) if form else images).float() for images in batches])


def _list_torch_variants() -> Iterator[tuple[str, Callable[[Pixels], Floats]]]:
    """Batch norm is folded in all of them."""
    has_bf16 = torch.cpu._is_avx512_bf16_supported()
    for kind in (torch.float32, torch.bfloat16)[: 1 + has_bf16]:
        form: dict[str, Any] = {"dtype": kind, "memory_format": torch.channels_last}
        network = fuse(copy.deepcopy(_load_resnet())).to(**form)
        for batch in (1, 8):
            yield f"{kind}, channels last, batches of {batch}", _bind_encoder(network, batch, form)
    frozen = torch.jit.optimize_for_inference(torch.jit.script(_load_resnet()))
    for batch in (1, 8):
        yield f"TorchScript with oneDNN, batches of {batch}", _bind_encoder(frozen, batch, {})


def _bind_encoder(network: Any, batch: int, form: dict[str, Any]) -> Callable[[Pixels], Floats]:
    return lambda patches: _encode_batches(network, patches, batch, **form)


def _measure_warm_seconds(encode: Callable[[Pixels], Floats], patches: Pixels) -> float:
    encode(patches)
    return measure_cpu_seconds(lambda: encode(patches))[0]
