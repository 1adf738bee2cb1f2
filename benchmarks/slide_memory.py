"""A huge slide's time and memory. It has no pyramid, which is the hard case: every frame is read."""

import io
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.memory import measure_analysis
from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_cpu_seconds
from gbm_cds.demo.slide_writer import BACKGROUND_COLOUR, TILE_PX, SimulatedSlideMetadata, encode_jpeg, write_level
from tests.slide.simulated_slides import STUDY
from tests.support.requirements import require_shared_data

HUGE_PX, HUGE_MICRONS, HUGE_TISSUE_REGIONS, MAX_MEMORY_GB = (100_000, 80_000), 0.25, 12, 2


def rows() -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as directory:
        yield _benchmark_memory(Path(directory))


def _benchmark_memory(directory: Path) -> BenchmarkRow:
    regions = sorted(require_shared_data("slides/tcga_regions").iterdir())[:24]
    blank, frames = encode_jpeg(np.full((TILE_PX, TILE_PX, 3), BACKGROUND_COLOUR, np.uint8)), round(2 / HUGE_MICRONS)

    @cache
    def encode_region_tiles(number: int) -> list[list[bytes]]:
        large = np.asarray(Image.open(regions[number]).resize((frames * TILE_PX,) * 2, Image.Resampling.LANCZOS))
        return [[encode_jpeg(tile) for tile in np.hsplit(row, frames)] for row in np.vsplit(large, frames)]

    def get_frame(column: int, row: int) -> bytes:
        x, y = column // frames - 20, row // frames - 10
        if 0 <= x < HUGE_TISSUE_REGIONS and 0 <= y < HUGE_TISSUE_REGIONS:
            return encode_region_tiles((x + 5 * y) % len(regions))[row % frames][column % frames]
        return blank

    write_level(directory / "huge", SimulatedSlideMetadata(STUDY), *HUGE_PX, HUGE_MICRONS, get_frame)
    seconds, peak_gb = measure_analysis(directory / "huge")
    across, down = (length // TILE_PX + 1 for length in HUGE_PX)
    sampled_frames = [get_frame(x, y) for x in range(0, across, 7) for y in range(0, down, 7)]
    decoding = (
        measure_cpu_seconds(lambda: [Image.open(io.BytesIO(encoded)).load() for encoded in sampled_frames])[0]
        * across
        * down
        / len(sampled_frames)
    )
    tissue_mm2 = (HUGE_TISSUE_REGIONS * frames * TILE_PX * HUGE_MICRONS / 1000) ** 2
    note = f"peak memory {peak_gb:.2f} GB (under {MAX_MEMORY_GB} wanted{', missed' * (peak_gb >= MAX_MEMORY_GB)})"
    work = f"`analyse` of {HUGE_PX[0]:,} x {HUGE_PX[1]:,} px, {tissue_mm2:.0f} mm² of it tissue"
    return BenchmarkRow(work, seconds, "Pillow decoding its frames", decoding, note=note)


if __name__ == "__main__":
    print_table(rows())
