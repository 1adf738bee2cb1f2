"""One patient's late MGMT result through the daemon's sockets, alone and beside a long-term survivor."""

import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any

import SimpleITK as sitk

from benchmarks.table import BenchmarkRow, print_table
from gbm_cds.demo import hl7_messages
from gbm_cds.demo.scanner import SimulatedVisit
from gbm_cds.domain.patient import Patient
from tests.support.scans import create_visit, simulate_volume, write_series
from tests.support.service import start_test_services, wait_until
from tests.support.treatment_course import build_blood_count

MESSAGE_COUNT, STUDY_COUNT, ROUND_COUNT = 20_000, 60, 4
DIAGNOSIS = "Glioblastoma, IDH-wildtype."
SETTINGS = "[wait]\nquiet_seconds = 0.6\n"  # the wait after a message is the default


def rows() -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as name, start_test_services(Path(name), settings=SETTINGS) as service:
        visit, survivor = create_visit(), Patient(id="SIM1", issuer="GENERAL")
        visits = [create_visit(survivor, 60 * count) for count in range(STUDY_COUNT, 0, -1)]

        def send_scan(scan_visit: SimulatedVisit) -> None:
            image = sitk.BinShrink(simulate_volume(), [1, 1, 2])
            service.send_images(write_series(scan_visit, Path(name, scan_visit.accession), image=image))

        def send_diagnosis(first_visit: SimulatedVisit) -> None:
            day = first_visit.day + timedelta(days=2)
            service.send_messages(hl7_messages.build_pathology_message(first_visit.patient, day, DIAGNOSIS))

        def start_comparison(number: int) -> None:
            send_scan(latest := create_visit(survivor, ROUND_COUNT - number))
            wait_until(lambda: "Comparing" in service.store.studies.get_study(latest.study_uid).detail)

        send_diagnosis(visit)
        send_scan(visit)
        service.wait_until_settled(visit.study_uid)
        alone_seconds = _measure_reissue_seconds(service, visit, lambda _: None)
        for earlier_visit in visits:  # before the diagnosis, so that only the last is compared with all the others
            send_scan(earlier_visit)
            wait_until(lambda: len(service.store.studies.get_pending_revisions()) < 3)
        service.wait_until_settled(visits[-1].study_uid)
        send_diagnosis(visits[0])
        service.send_messages(*map(build_blood_count, range(MESSAGE_COUNT)))
        service.wait_until_settled(visits[-1].study_uid)
        assert len(service.store.messages.list_usable_messages([survivor.id])) > MESSAGE_COUNT
        events = {
            "a blood count": lambda number: service.send_messages(build_blood_count(MESSAGE_COUNT + number)),
            "an MGMT result": lambda number: service.send_messages(_build_result(visits[0], number)),
            "a new scan": start_comparison,
        }
        for title, start_event in events.items():
            work = (
                f"Late MGMT to ORU, as a patient with {MESSAGE_COUNT:,} messages and {STUDY_COUNT} studies gets {title}"
            )
            yield BenchmarkRow(
                work, _measure_reissue_seconds(service, visit, start_event), "alone", alone_seconds, 1 / 1.2
            )


def _build_result(visit: SimulatedVisit, number: int) -> bytes:
    result = ("Methylated", "Unmethylated")[number % 2]
    return hl7_messages.build_mgmt_message(visit.patient, visit.day + timedelta(days=2), result, "C")


def _measure_reissue_seconds(service: Any, visit: SimulatedVisit, start_event: Callable[[int], None]) -> float:
    """Return the median time to the ORU. Each round begins with `start_event`."""

    def count_messages() -> int:
        return sum(visit.study_uid.encode() in message for message in list(service.ehr.received))

    timings = []
    for number in range(ROUND_COUNT):
        message_count = count_messages()
        start_event(number)
        started = time.perf_counter()
        service.send_messages(_build_result(visit, number))
        wait_until(lambda before=message_count: count_messages() > before)
        timings.append(time.perf_counter() - started)
        service.wait_until_settled(visit.study_uid)
    return median(timings)


if __name__ == "__main__":
    print_table(rows())
