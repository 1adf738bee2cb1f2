"""Ten busy days' work in one run, with small images. Each tenth prints memory, descriptors and latency.

Usage: python -m benchmarks.soak [MRI_STUDIES SLIDES MESSAGES]
"""

import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import SimpleITK as sitk
from pydicom.uid import generate_uid

from gbm_cds.demo import hl7_messages
from gbm_cds.demo.slide_writer import SimulatedSlideMetadata, write_slide
from gbm_cds.domain.images import Study
from gbm_cds.hl7.framing import FrameReader, frame_message
from tests.slide.simulated_slides import draw_signal_tissue
from tests.support.scans import TODAY, create_patient, create_visit, simulate_volume, write_series
from tests.support.service import start_test_services

ROUNDS = 10


def measure_acknowledgement_ms(port: int, count: int) -> Iterator[float]:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        responses = FrameReader(connection, 2**20)
        for _ in range(count):
            message, start = (
                frame_message(hl7_messages.build_mri_order_message(create_patient(), TODAY, "A1", "Knee pain")),
                time.perf_counter(),
            )
            connection.sendall(message)
            assert b"MSA|AA" in (responses.read_message(60, wait_for_start=False) or b"")
            yield 1000 * (time.perf_counter() - start)


def run_round(service: Any, directory: Path, studies: int, slides: int, count: int) -> str:
    small, tissue, start, uids = (
        sitk.BinShrink(simulate_volume(), [2, 2, 2]),
        draw_signal_tissue([[0]], 0),
        time.perf_counter(),
        [],
    )
    for _ in range(studies):
        service.send_images(write_series(visit := create_visit(), directory / "in", image=small))
        uids.append(visit.study_uid)
    for _ in range(slides):
        service.send_images(
            write_slide(
                directory / "in",
                SimulatedSlideMetadata(study := Study(uid=generate_uid(), patient=create_patient())),
                tissue,
                2,
            )
        )
        uids.append(study.uid)
    median_ms = statistics.median(measure_acknowledgement_ms(service.hl7_port, count))
    for uid in uids:
        service.wait_until_settled(uid)
    processes = [psutil.Process(service.process.pid), *service.workers]
    memory = " ".join(f"{process.memory_info().rss / 1e6:.0f}" for process in processes)
    descriptors = sum(process.num_fds() for process in processes)
    elapsed_seconds = time.perf_counter() - start
    return f"MB {memory}; {descriptors} descriptors; {median_ms:.2f} ms to acknowledge; {elapsed_seconds:.0f} s"


def main(studies: int = 500, slides: int = 100, count: int = 200_000) -> None:
    with tempfile.TemporaryDirectory() as name, start_test_services(Path(name)) as service:
        for number in range(1, ROUNDS + 1):
            print(
                number, run_round(service, Path(name), studies // ROUNDS, slides // ROUNDS, count // ROUNDS), flush=True
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
