"""Eight MRI analyses on one single-thread Dask worker, and on two."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import SimpleITK as sitk
from distributed import Client, LocalCluster

from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_seconds
from gbm_cds.domain.mri import MriTask
from gbm_cds.models.registry import ModelRegistry
from gbm_cds.pipeline.measurement import measure_task
from gbm_cds.scheduler.cluster import open_parallel_map
from gbm_cds.scheduler.job_functions import preload_mri_worker
from tests.support.scans import simulate_volume

STUDIES = 8
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"), "1")


def measure_analyses_seconds(count: int, directory: Path) -> float:
    tasks, directories = (
        [MriTask(scans={"flair": str(directory / "flair.nii")})] * STUDIES,
        [directory / str(index) for index in range(STUDIES)],
    )
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, dashboard_address="127.0.0.1:0", env=ONE_THREAD) as cluster,
        Client(cluster) as client,
        open_parallel_map(cluster.scheduler_address) as spread,
    ):
        client.run(preload_mri_worker, ModelRegistry())
        return measure_seconds(lambda: list(spread(measure_task, tasks, [ModelRegistry()] * STUDIES, directories)))


def rows() -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as name:
        sitk.WriteImage(simulate_volume(), Path(name) / "flair.nii")
        one_worker_seconds, two_worker_seconds = (measure_analyses_seconds(count, Path(name)) for count in (1, 2))
    yield BenchmarkRow(
        f"{STUDIES} MRI analyses on two Dask workers",
        two_worker_seconds,
        "one worker",
        one_worker_seconds,
        1.7,
        f"{os.cpu_count()} cores",
    )


if __name__ == "__main__":
    print_table(rows())
