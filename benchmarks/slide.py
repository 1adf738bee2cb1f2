"""Method A's features of a slide at 20x, against the usual ways.

Times are CPU seconds with one thread. Ours is the whole slide; the others are timed on a sample of it, and scaled.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from wsidicom import WsiDicom

from benchmarks.slide_peers import (
    describe_cosine_similarity,
    encode_as_clam,
    run_tiatoolbox,
    select_fastest_torch_variant,
    use_one_thread,
)
from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_cpu_seconds
from gbm_cds.demo.slide_writer import TILE_PX, SimulatedSlideMetadata, encode_jpeg, write_level
from gbm_cds.slide.arrays import Pixels
from gbm_cds.slide.encoding.encoder import load_encoder, load_quantised_encoder
from gbm_cds.slide.encoding.slide_reader import extract_slide_bag
from gbm_cds.slide.recipe import DEFAULT_ENCODER, Patching
from gbm_cds.training.slide.paths import load_slides
from tests.slide.simulated_slides import RULES, STUDY, read_pixels
from tests.support.requirements import require_shared_data

PIECES_ACROSS, PIECES_DOWN, PIECE_PX, MICRONS = 17, 16, 1024, 0.5
MIN_PATCHES, SAMPLE = 4000, 128


def rows() -> Iterator[BenchmarkRow]:
    with use_one_thread(), tempfile.TemporaryDirectory() as directory:
        yield from _benchmark_extraction(Path(directory) / "mosaic")


def _benchmark_extraction(directory: Path) -> Iterator[BenchmarkRow]:
    _write_mosaic(directory)
    load_encoder(DEFAULT_ENCODER, None)
    encode = load_quantised_encoder(DEFAULT_ENCODER)
    assert encode, "this is for the CPU; hide the GPU with CUDA_VISIBLE_DEVICES="
    ours, bag = measure_cpu_seconds(
        lambda: extract_slide_bag(load_slides(directory, RULES)[0], Patching(ink_filter=False))
    )
    assert len(bag.coords) >= MIN_PATCHES
    chosen = np.random.default_rng(0).choice(len(bag.coords), SAMPLE, replace=False)
    scale, work = len(bag.coords) / SAMPLE, f"Features of {len(bag.coords)} patches at 20x"
    with WsiDicom.open(directory) as slide:
        reading, patches = measure_cpu_seconds(
            lambda: np.stack([slide.read_region((x, y), 0, (256, 256)) for x, y in bag.coords[chosen].tolist()])
        )
    plain, exact = measure_cpu_seconds(lambda: encode_as_clam(patches))
    yield BenchmarkRow(
        work,
        ours,
        "CLAM's recipe",
        (reading + plain) * scale,
        5,
        describe_cosine_similarity(bag.features[chosen], exact),
    )
    name, tuned = select_fastest_torch_variant(patches[:8])
    yield BenchmarkRow(
        work, ours, "tuned torch", (reading + measure_cpu_seconds(lambda: tuned(patches))[0]) * scale, 2, name
    )
    if baseline := run_tiatoolbox(patches):
        np.testing.assert_allclose(baseline[1], exact, atol=1e-3)
        yield BenchmarkRow(work, ours, "TIAToolbox", (reading + baseline[0]) * scale, 2)
    yield BenchmarkRow(work, ours, "our int8 encoder alone", measure_cpu_seconds(lambda: encode(patches))[0] * scale)


def _write_mosaic(directory: Path) -> None:
    """The 24 full-resolution glioblastoma tiles, repeated in all rotations, with two reduced levels."""
    tiles = [
        read_pixels(path)[:PIECE_PX, :PIECE_PX] for path in sorted(require_shared_data("slides/gbmatch/full").iterdir())
    ]
    pieces = [np.rot90(tiles[index % len(tiles)], index // len(tiles)) for index in range(PIECES_ACROSS * PIECES_DOWN)]
    for step in (1, 4, 16):
        small = [np.asarray(Image.fromarray(piece).reduce(step)) for piece in pieces]
        level = np.vstack(
            [np.hstack(small[index : index + PIECES_ACROSS]) for index in range(0, len(small), PIECES_ACROSS)]
        )

        def encode_frame(column: int, row: int, source: Pixels = level) -> bytes:
            tile = source[row * TILE_PX :, column * TILE_PX :][:TILE_PX, :TILE_PX]
            return encode_jpeg(np.pad(tile, ((0, 0), (0, TILE_PX - tile.shape[1]), (0, 0)), constant_values=255))

        write_level(directory, SimulatedSlideMetadata(STUDY), level.shape[1], len(level), MICRONS * step, encode_frame)


if __name__ == "__main__":
    print_table(rows())
