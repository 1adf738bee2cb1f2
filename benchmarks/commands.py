"""Commands from cold, against importing the libraries that do their work and calling them."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import SimpleITK as sitk

from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_command_seconds
from gbm_cds.config.site import Site
from tests.support.command import COMMAND
from tests.support.scans import simulate_volume

MEASURE_ALONE = """
import sys, pathlib, highdicom, typst
from gbm_cds.domain.mri import MriTask
from gbm_cds.models.registry import ModelRegistry
from gbm_cds.pipeline.measurement import measure_task
measure_task(MriTask(scans={"flair": sys.argv[1]}), ModelRegistry(), pathlib.Path(sys.argv[2]))
"""


def rows() -> Iterator[BenchmarkRow]:
    python = (sys.executable, "-c")
    with tempfile.TemporaryDirectory() as name:
        site, flair, out = Site.create(Path(name) / "site").root, Path(name) / "flair.nii.gz", Path(name) / "out"
        sitk.WriteImage(simulate_volume(), flair)
        libraries = "import typer, sqlalchemy.dialects.sqlite, pydantic.main"
        yield BenchmarkRow(
            "`--help`",
            measure_command_seconds(*COMMAND, "--help"),
            "importing Typer",
            measure_command_seconds(*python, "import typer"),
            0.5,
        )
        yield BenchmarkRow(
            "`status`",
            measure_command_seconds(*COMMAND, "status", site),
            "importing its libraries",
            measure_command_seconds(*python, libraries),
            0.5,
        )
        ours = measure_command_seconds(*COMMAND, "analyse", flair, "--out", out, repeats=1)
        yield BenchmarkRow(
            "`analyse`",
            ours,
            "imports and the measurement alone",
            measure_command_seconds(*python, MEASURE_ALONE, flair, out, repeats=1),
            0.5,
        )


if __name__ == "__main__":
    print_table(rows())
