"""The CPU time of each interface on an input, against ten times that of an input a tenth of the size."""

import tempfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from queue import Queue
from unittest.mock import patch

import numpy as np
import SimpleITK as sitk
from pydicom import dcmread
from pydicom.uid import MRImageStorage

import gbm_cds
from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_cpu_seconds
from gbm_cds.demo import hl7_messages
from gbm_cds.dicom.commitment import request_commitment
from gbm_cds.dicom.send import send_files
from gbm_cds.dicom.stow import stow_files
from gbm_cds.network.tls import TlsSettings
from tests.support.dicom_listener import start_listener
from tests.support.hl7_feed import build_test_chart
from tests.support.scans import create_patient, create_visit, write_series
from tests.support.treatment_course import build_dated_note
from tests.web.console_site import DAY, GLIOBLASTOMA, ConsoleSite, create_cube_volumes
from tests.web.test_stow import start_provider

type Timings = dict[str, float]


def rows() -> Iterator[BenchmarkRow]:
    for measure, size in ((_measure_intake, 60), (_measure_site, 4), (_measure_timeline, 50)):
        _run_in_directory(measure, size // 4)  # loads the libraries
        small, large = (_run_in_directory(measure, count) for count in (size, 10 * size))
        for work, seconds in large.items():
            yield BenchmarkRow(work.format(10 * size), seconds, f"ten of {size}", 10 * small[work], 0.8, "CPU time")


def _run_in_directory(measure: Callable[[Path, int], Timings], count: int) -> Timings:
    with tempfile.TemporaryDirectory() as directory:
        return measure(Path(directory), count)


def _measure_intake(directory: Path, slice_count: int) -> Timings:
    """The sender runs in this process, so its time counts too."""
    image = sitk.GetImageFromArray(np.random.default_rng(0).integers(0, 2000, (slice_count, 256, 256), np.uint16))
    paths, reports = write_series(create_visit(), directory / "in", image=image), Queue()
    references = {dcmread(path, stop_before_pixels=True).SOPInstanceUID: MRImageStorage for path in paths}
    with start_provider(directory / "web") as (_, url):
        stow_seconds, errors = measure_cpu_seconds(lambda: [*stow_files(url, "", TlsSettings(), paths)])
    with start_listener(directory / "dimse") as (_, peer), patch("gbm_cds.dicom.commitment.REPORT_WAIT_SECONDS", 30):
        assert not any([*errors, *send_files("SCANNER", peer, paths)])
        commit_seconds, _ = measure_cpu_seconds(
            lambda: request_commitment("SCANNER", peer, "2.25.1", references, reports.put)
        )
    assert reports.get(timeout=60).committed_uids == references.keys()
    return {"STOW-RS, {} slices in a request each": stow_seconds, "Storage commitment of {} slices": commit_seconds}


def _measure_site(directory: Path, study_count: int) -> Timings:
    console, patient, (volume, labels) = ConsoleSite(directory), create_patient(), create_cube_volumes(2)
    console.store_message(hl7_messages.build_pathology_message(patient, DAY, GLIOBLASTOMA))
    for index in range(study_count):
        console.receive_series(uid := f"2.25.{index + 1}", patient, volume)
        console.issue_report(uid, volume, labels)
    site = gbm_cds.open_site(directory)
    with console.serve_console():
        paths = {"Patient page, {} studies": f"/patients/{uid}", "Study page, among {}": f"/studies/{uid}"}
        timings = {
            work: min(measure_cpu_seconds(lambda path=path: console.get(path).raise_for_status())[0] for _ in range(3))
            for work, path in paths.items()
        }
    return timings | {
        "Export, {} studies": measure_cpu_seconds(site.export_studies)[0],
        "Export, pseudonymised, {} studies": measure_cpu_seconds(lambda: site.export_studies(pseudonymise=True))[0],
    }


def _measure_timeline(_: Path, note_count: int) -> Timings:
    text = "Glioblastoma. She remains on temozolomide. Dexamethasone {} mg daily. KPS 80."
    notes = [
        build_dated_note(f"{DAY - timedelta(days=index):%Y%m%d}", text.format(index % 8 + 1))
        for index in range(note_count)
    ]
    return {"A chart and its timeline from {} notes": measure_cpu_seconds(lambda: build_test_chart(*notes))[0]}


if __name__ == "__main__":
    print_table(rows())
