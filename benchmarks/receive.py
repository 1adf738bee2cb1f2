"""DCMTK's storescu sends to the daemon and to its peers. Only the daemon and Orthanc sync to disk."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_seconds
from gbm_cds.demo.slide_writer import SimulatedSlideMetadata, encode_jpeg, write_level
from gbm_cds.domain.images import Study
from tests.support.orthanc import Orthanc
from tests.support.ports import find_free_port
from tests.support.requirements import require_program
from tests.support.scans import create_patient, create_visit, write_series
from tests.support.service import DaemonProcess, create_site, wait_until

NO_DELAY = os.environ | {"TCP_NODELAY": "1"}


def measure_send_seconds(port: int, paths: Sequence[Path], associations: int, *options: str) -> float:
    command = [
        require_program("storescu", "dcmtk", system=True),
        "-R",
        "-aet",
        "GBM_CDS",
        *options,
        "127.0.0.1",
        str(port),
    ]

    def run_senders() -> None:
        senders = [
            subprocess.Popen([*command, *paths[index::associations]], env=NO_DELAY) for index in range(associations)
        ]
        assert {sender.wait() for sender in senders} == {0}

    os.sync()
    return measure_seconds(run_senders)


def is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def rows() -> Iterator[BenchmarkRow]:
    with ExitStack() as parts:
        directory = Path(parts.enter_context(tempfile.TemporaryDirectory()))
        site = create_site(directory / "site")
        (site.root / "rules/routing.toml").write_text("expected_sequences = []\ncorrected_outline = 'x'\nroute = []")
        service = parts.enter_context(DaemonProcess(site))
        orthanc = Orthanc(site, 1, LuaScripts=[], MaximumPduLength=131072)
        parts.callback(orthanc.stop)

        def start_peer(*command: str) -> int:
            parts.callback(
                subprocess.Popen([*command, "-od", directory, str(port := find_free_port())], env=NO_DELAY).kill
            )
            wait_until(lambda: is_listening(port))
            return port

        dcmtk = start_peer(
            require_program("storescp", "dcmtk", system=True), "+xa", "+B", "--max-pdu", "131072", "-ll", "fatal"
        )
        plain = start_peer(sys.executable, "-m", "pynetdicom", "storescp", "-q", "-ba", "127.0.0.1")
        stock_port = find_free_port()
        stock_command = [sys.executable, "-m", "benchmarks.stock_listener", str(directory / "stock"), str(stock_port)]
        parts.callback(subprocess.Popen(stock_command).kill)
        wait_until(lambda: is_listening(stock_port))
        wait_until(lambda: not any(worker.cpu_percent(0.5) for worker in service.workers))

        noise = np.random.default_rng(0)
        tile = encode_jpeg(noise.integers(0, 256, (256, 256, 3), np.uint8))
        side = 256 * round((1e9 / len(tile)) ** 0.5)
        slide = [
            write_level(
                directory,
                SimulatedSlideMetadata(Study(uid="2.25.1", patient=create_patient())),
                side,
                side,
                0.5,
                lambda *_: tile,
            )
        ]
        ours = measure_send_seconds(service.dicom_port, slide, 1, "-xy")
        peak_mb = int(Path(f"/proc/{service.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000
        work = "Receive a 1 GB slide"
        yield BenchmarkRow(
            work,
            ours,
            "Orthanc",
            measure_send_seconds(orthanc.peer.port, slide, 1, "-xy"),
            2,
            f"{peak_mb:.0f} MB at most",
        )
        yield BenchmarkRow(work, ours, "DCMTK storescp, not durable", measure_send_seconds(dcmtk, slide, 1, "-xy"))

        volume = sitk.GetImageFromArray(noise.integers(0, 2000, (600, 256, 256), np.uint16))
        for associations in (1, 8):
            slices = write_series(create_visit(), directory / f"mr-{associations}", image=volume)
            work, ours = (
                f"Receive 600 MR slices, {associations} at once",
                measure_send_seconds(service.dicom_port, slices, associations),
            )
            orthanc_seconds = measure_send_seconds(orthanc.peer.port, slices, associations)
            yield BenchmarkRow(work, ours, "Orthanc", orthanc_seconds, 1 if associations == 1 else 2)
            stock_seconds = measure_send_seconds(stock_port, slices, associations)
            yield BenchmarkRow(work, ours, "pynetdicom's C-STORE service, with our store", stock_seconds)
            yield BenchmarkRow(
                work, ours, "pynetdicom storescp, not durable", measure_send_seconds(plain, slices, associations), 2
            )


if __name__ == "__main__":
    print_table(rows())
