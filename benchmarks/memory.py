"""The CPU time and peak memory of `analyse`, in a process of its own."""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.timing import measure_cpu_seconds
from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.domain.progress import track_silently
from gbm_cds.pipeline.batch import BatchRun


def measure_analysis(path: Path) -> tuple[float, float]:
    """Return the CPU seconds and the peak resident GB of analysing `path`."""
    with ProcessPoolExecutor(1, get_context("spawn")) as worker:
        return worker.submit(_analyse_path, path).result()


def _analyse_path(path: Path) -> tuple[float, float]:
    import torch

    torch.set_num_threads(1)
    run = BatchRun(load_configuration(Site(), include_shadow=True), path.with_suffix(".out"), track_silently)
    seconds, outcome = measure_cpu_seconds(lambda: run.analyse_paths([path]))
    assert any(finding.value is not None for finding in outcome.issued_reports[0].report.findings)
    # Not `getrusage`, whose peak a child inherits from its parent.
    (peak_kb,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak_kb) * 1024 / 1e9
