"""`analyse` of a first MRI and of a small slide, against release 0.1.0, in CPU time with start-up."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.mri_memory import write_study
from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_child_cpu_seconds
from gbm_cds.demo.slide_writer import SimulatedSlideMetadata, write_slide
from tests.slide.simulated_slides import STUDY, read_pixels
from tests.support.requirements import REPOSITORY, require_shared_data

COMMIT = "e291487"
LIBRARIES = ("highdicom==0.28.2", "wsidicom==0.36.1")  # it doesn't run with later ones
SLIDE_SIDE_PATCHES = 6


def rows() -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as name:
        release, mri, slide = (Path(name, part) for part in ("release", "mri", "slide"))
        subprocess.run(["git", "clone", "--quiet", REPOSITORY, release], check=True)
        subprocess.run(["git", "-C", release, "checkout", "--quiet", COMMIT], check=True)
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--system-certs", "--no-deps"]
        subprocess.run([*install, "--target", release, *LIBRARIES], check=True)
        write_study(mri, ())
        paths = sorted(require_shared_data("slides/tcga_regions").iterdir())[: SLIDE_SIDE_PATCHES**2]
        regions = np.split(np.stack([read_pixels(path) for path in paths]), SLIDE_SIDE_PATCHES)
        write_slide(slide, SimulatedSlideMetadata(STUDY), np.vstack([np.hstack(row) for row in regions]), 2.0)
        for work, path, target in (("a first MRI of 620 slices", mri, 0.5), ("a slide of 36 patches", slide, 3)):
            ours, theirs = (_measure_analysis(source, path) for source in (REPOSITORY, release))
            yield BenchmarkRow(f"`analyse`, {work}", ours, "release 0.1.0", theirs, target, "CPU time")


def _measure_analysis(source: Path, path: Path) -> float:
    """Return the better of two runs, since the first may compile bytecode and quantise the encoder."""
    timings = []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as output_directory:
            command = ["env", "-C", source, "OMP_NUM_THREADS=1", sys.executable, "-m", "gbm_cds", "analyse", path]
            timings.append(measure_child_cpu_seconds([*command, "--out", output_directory])[0])
    return min(timings)


if __name__ == "__main__":
    print_table(rows())
