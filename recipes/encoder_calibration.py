"""Measure the default slide encoder's activation ranges on glioma, for its int8 form.

Usage: python recipes/encoder_calibration.py DATA/slides

Rewrites gbm_cds/slide/encoding/calibration. It uses no label. Raise FEATURES_VERSION afterwards.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

from gbm_cds.slide.encoding import onnx_encoder
from gbm_cds.slide.encoding.backbone import Backbone
from gbm_cds.slide.encoding.encoder import encode_reference_pattern
from gbm_cds.slide.preprocessing.stain_augmentation import augment_stain
from gbm_cds.slide.recipe import DEFAULT_ENCODER

REGIONS, FULL_TILES, RANGE_PATCHES = 160, 8, 96


class CalibrationDataReader:
    def __init__(self, patches: np.ndarray) -> None:
        self.patches = iter(patches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"patch": patch[None]} for patch in self.patches), None)


def load_calibration_patches(data: Path) -> np.ndarray:
    """At 2 µm and at 20x, a third of them restained."""
    random = np.random.default_rng(0)
    regions = random.choice(sorted((data / "tcga_regions").iterdir()), REGIONS, replace=False)
    patches = [np.asarray(Image.open(path)) for path in regions]
    for path in sorted((data / "gbmatch" / "full").iterdir())[:FULL_TILES]:
        tile = np.asarray(Image.open(path))
        patches += [tile[top : top + 256, left : left + 256] for top in (0, 384, 768) for left in (0, 384, 768)]
    patches[::3] = [augment_stain(patch, random) for patch in patches[::3]]
    return random.permutation(patches)


def main(data: Path) -> None:
    onnx_encoder.RANGES_PATH.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        examples = CalibrationDataReader(load_calibration_patches(data)[:RANGE_PATCHES])
        onnx_encoder.quantise_model(Path(directory) / "int8.onnx", onnx_encoder.RANGES_PATH, examples)
    save_file(
        {"response": encode_reference_pattern(Backbone(DEFAULT_ENCODER).encode_patches)}, onnx_encoder.REFERENCE_PATH
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
