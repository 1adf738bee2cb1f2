"""From a slide's last frame to its last result, through the daemon's sockets, with the shipped models at 2 µm."""

import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.uid import generate_uid
from wsidicom import WsiDicom

from benchmarks.slide_peers import encode_as_clam
from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_seconds
from gbm_cds.demo.slide_writer import SimulatedSlideMetadata, write_slide
from gbm_cds.domain.images import Study
from gbm_cds.slide.encoding.encoder import load_quantised_encoder
from gbm_cds.slide.recipe import DEFAULT_ENCODER
from tests.slide.simulated_slides import PATCH_PX, read_pixels
from tests.support.requirements import require_shared_data
from tests.support.scans import TODAY, create_patient
from tests.support.service import get_finding, start_test_services, wait_until

SIDES_PATCHES, SAMPLE = (16, 50), 64


def benchmark_slide(service: Any, side: int, directory: Path) -> Iterator[BenchmarkRow]:
    """The peers are timed on a sample and scaled. They wait for no quiet period, and write and send nothing."""
    study, count = Study(uid=generate_uid(), patient=create_patient(), day=TODAY), side**2
    regions = list(islice(cycle(map(read_pixels, sorted(require_shared_data("slides/tcga_regions").iterdir()))), count))
    mosaic = np.vstack([np.hstack(regions[start : start + side]) for start in range(0, count, side)])
    service.send_images(write_slide(directory, SimulatedSlideMetadata(study), mosaic, 2.0))
    start, timeline = time.time(), service.store.events.list_events
    wait_until(lambda: any("delivered to pacs" in event.text for event in timeline(study.uid)), 900)
    ours = max(event.at for event in timeline(study.uid)) - start
    assert get_finding(service.wait_for_reports(study.uid)[-1], "predicted_idh_mutant").value is not None

    def run_clam_recipe() -> None:
        with WsiDicom.open(directory) as slide:
            corners = (PATCH_PX * np.array(divmod(index, side)) for index in range(min(SAMPLE, count)))
            encode_as_clam(np.stack([slide.read_region((int(x), int(y)), 0, (PATCH_PX, PATCH_PX)) for x, y in corners]))

    encode, work = load_quantised_encoder(DEFAULT_ENCODER), f"Slide, last frame to last result, {count} patches"
    assert encode, "this is for the CPU; hide the GPU with CUDA_VISIBLE_DEVICES="
    encode_as_clam(np.stack(regions[:1]))
    yield BenchmarkRow(work, ours, "CLAM's recipe", measure_seconds(run_clam_recipe) * count / SAMPLE, 5)
    yield BenchmarkRow(
        work,
        ours,
        "our int8 encoder alone",
        measure_seconds(lambda: encode(np.stack(regions[:SAMPLE]))) * count / SAMPLE,
        0.85,
    )


def rows() -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as name, start_test_services(directory := Path(name), settings="") as service:
        list(
            benchmark_slide(service, 9, directory / "first")
        )  # the worker loads its libraries when the first slide comes
        for side in SIDES_PATCHES:
            yield from benchmark_slide(service, side, directory / str(side))


if __name__ == "__main__":
    print_table(rows())
