"""How far int8 moves the shipped models' answers, on slides made of real regions at their own scale."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import logit

from benchmarks.slide_peers import describe_cosine_similarity
from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_cpu_seconds
from gbm_cds.config.site import Site
from gbm_cds.slide.arrays import Floats, Pixels
from gbm_cds.slide.encoding.encoder import load_encoder
from gbm_cds.slide.encoding.feature_accumulator import FeatureAccumulator
from gbm_cds.slide.inference.aggregation import calibrate_scores
from gbm_cds.slide.inference.catalog import PREDICTED_FINDINGS, list_slide_models
from gbm_cds.slide.inference.predictor import load_predictor
from gbm_cds.slide.recipe import DEFAULT_ENCODER, SCREENING
from tests.slide.simulated_slides import read_pixels
from tests.support.requirements import require_shared_data

PATCHES, MAX_PROBABILITY_SHIFT = 256, 0.02
# Each from one laboratory, since a slide's patches share a stain and so share part of their error.
SLIDES = {
    "TCGA 06, glioblastoma": "tcga_regions/TCGA-06-*",
    "TCGA HT, lower grade": "tcga_regions/TCGA-HT-*",
    "GBMatch": "gbmatch/small/*",
}


def rows() -> Iterator[BenchmarkRow]:
    models = [
        load_predictor(model)
        for model in list_slide_models(Site().models, True)
        if model.card.name in PREDICTED_FINDINGS
    ]
    for title, pattern in SLIDES.items():
        tiles = [_pad_tile(read_pixels(path)) for path in sorted(require_shared_data("slides").glob(pattern))[:PATCHES]]
        patches = [np.rot90(tiles[index % len(tiles)], index // len(tiles)) for index in range(PATCHES)]
        ours, rounded = measure_cpu_seconds(partial(_extract_features, patches))
        baseline_seconds, exact = measure_cpu_seconds(partial(load_encoder(DEFAULT_ENCODER, None), np.stack(patches)))
        first, second = (
            np.array([calibrate_scores(model.head.score_bag(bag)[0], model.settings.calibration) for model in models])
            for bag in (rounded, exact)
        )
        # A probability near 0 or 1 hardly moves, so the same shift of its odds is also given at one half.
        move, at_half = np.abs(first - second).max(), np.abs(logit(first) - logit(second)).max() / 4
        note = f"largest move of a probability {move:.4f}"
        note += f"{', missed' * bool(move > MAX_PROBABILITY_SHIFT)}, or {at_half:.4f} at 0.5"
        yield BenchmarkRow(
            f"{PATCHES} patches at 2 µm, {title}",
            ours,
            "all in fp32",
            baseline_seconds,
            note=f"{describe_cosine_similarity(rounded, exact)}; {note}",
        )


def _pad_tile(tile: Pixels) -> Pixels:
    return np.pad(tile, ((0, 256 - len(tile)), (0, 256 - tile.shape[1]), (0, 0)), "reflect")


def _extract_features(patches: list[Pixels]) -> Floats:
    features = FeatureAccumulator(SCREENING, len(patches))
    features.add_patches(patches)
    return features.finalize_features()


if __name__ == "__main__":
    print_table(rows())
