"""Studies and messages sent while the daemon, its workers, its host and its peers fail at random.

The long form: python -m tests.daemon.fault_injection DIRECTORY 200 2000 200
"""

import hashlib
import random
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import SimpleITK as sitk
from pydicom import dcmread

from gbm_cds.demo import hl7_messages
from gbm_cds.domain.errors import DeliveryError
from tests.daemon.faults import FaultInjector
from tests.support.ehr import file_per_observation
from tests.support.scans import create_patient, create_visit, simulate_volume, write_series
from tests.support.segmentations import write_manual_seg
from tests.support.service import get_finding, start_test_services, wait_until

SCENARIOS = ("poison", "misfiled", "corrected", "plain")
MGMT_RESULTS = ("methylated", "unmethylated")
CORRECTED_VOLUME_ML = 3 * 15 * 10 * 0.032  # voxels of 2 by 2 by 8 mm


@dataclass
class SentStudy:
    scenario: str
    visit: object
    wrong_patient: object
    mgmt_result: str = ""


def send_until_acknowledged(send, *arguments):
    """Call `send` with `arguments` until the daemon acknowledges, as a real sender does."""

    def try_send():
        with suppress(DeliveryError, AssertionError):
            send(*arguments)
            return True

    wait_until(try_send)


def send_study(service, study, directory):
    visit = study.visit
    paths = write_series(visit, directory, image=sitk.BinShrink(simulate_volume(), [1, 1, 2]))

    def send_as(patient, *more_paths):
        for path in paths:
            image = dcmread(path)
            image.update(replace(visit, patient=patient).build_header())
            image.save_as(path)
        send_until_acknowledged(service.send_images, [*paths, *more_paths])

    send_as(study.wrong_patient if study.scenario == "misfiled" else visit.patient)
    if study.scenario in ("misfiled", "corrected"):
        wait_until(lambda: service.store.reports.get_latest_report(visit.study_uid), 600)
    if study.scenario == "misfiled":
        send_as(visit.patient)
    if study.scenario == "corrected":  # with its images, which a full disk may have removed
        mask = np.zeros((20, 112, 96), bool)
        mask[11:14, 40:55, 20:30] = True
        send_as(visit.patient, write_manual_seg(paths, mask, directory / f"{visit.accession}.dcm"))


def run_fault_injection(directory, study_count, message_count, fault_count, seed=0):
    directory.mkdir(parents=True, exist_ok=True)
    injector, messages_per_study, sent_studies = (
        FaultInjector(directory, random.Random(seed)),
        message_count // study_count,
        [],
    )

    def send_inputs():
        for study_index in range(study_count):
            study = SentStudy(SCENARIOS[study_index % len(SCENARIOS)], visit := create_visit(), create_patient())
            if study.scenario == "poison":
                injector.poison_ids.append(visit.patient.id)
                with suppress(DeliveryError):
                    service.send_messages(b"MSH|^~\\&|||||||ORU^R01|1|P|2.5.1\r\xff\x00 no segment\r")
            send_study(service, study, directory / "in")
            for index in range(messages_per_study):
                study.mgmt_result, status = MGMT_RESULTS[(study_index + index) % 2], "C" if index else "F"
                message = hl7_messages.build_mgmt_message(visit.patient, visit.day, study.mgmt_result, status)
                send_until_acknowledged(service.send_messages, message)
            sent_studies.append(study)
            wait_until(lambda: len(service.store.studies.get_pending_revisions()) < 3, 600)

    with (
        patch("tests.support.service.COMMAND", injector.command),
        start_test_services(directory) as service,
        ThreadPoolExecutor(1) as executor,
    ):
        injector.attach_service(service)
        sender, faults = (
            executor.submit(send_inputs),
            [injector.faults[index % len(injector.faults)] for index in range(fault_count)],
        )
        for index, inject_fault in enumerate(faults):
            due_count = index * study_count // fault_count
            wait_until(lambda count=due_count: len(sent_studies) >= count or sender.done(), 600)
            time.sleep(injector.rng.uniform(0, 2))
            inject_fault()
        sender.result()
        wait_for_unpoisoned_studies(service.store, sent_studies)
        injector.poison_released.set()
        check_results(service, injector.ehr_messages, sent_studies, messages_per_study)
    return Counter(fault.__name__ for fault in faults)


def wait_for_unpoisoned_studies(store, studies):
    poison_uids = {study.visit.study_uid for study in studies if study.scenario == "poison"}

    def is_only_poison_left():
        if store.messages.list_new_messages() or store.studies.get_pending_revisions():
            return False
        return {row.study_uid for row in store.deliveries.count_backlog()} == poison_uids

    wait_until(
        is_only_poison_left, 600, lambda: f"{store.deliveries.count_backlog()} {store.studies.list_pending_studies()}"
    )


def check_results(service, ehr_messages, studies, messages_per_study):
    store = service.store
    wait_until(lambda: not store.deliveries.count_backlog(), 600)
    contents, objects = defaultdict(set), defaultdict(dict)
    for path in service.pacs.received:
        result = dcmread(path, stop_before_pixels=True)
        contents[result.SOPInstanceUID].add(hashlib.sha256(path.read_bytes()).digest())
        objects[result.StudyInstanceUID][result.SOPInstanceUID] = result
    assert {len(versions) for versions in contents.values()} == {1}, "a retry sent other bytes"
    for study in studies:
        uid, reports = study.visit.study_uid, service.wait_for_reports(study.visit.study_uid)
        assert len(store.messages.list_usable_messages([study.visit.patient.id])) == messages_per_study
        volume_ml = get_finding(reports[-1], "tumour_volume").value
        assert reports[-1].facts["mgmt"] == study.mgmt_result and volume_ml
        assert (abs(volume_ml - CORRECTED_VOLUME_ML) < 0.01) == (study.scenario == "corrected")
        assert not any(report.has_same_content(next_report) for report, next_report in pairwise(reports))
        check_archive(store, study, objects[uid])
        check_ehr(store, study, [raw for raw in ehr_messages if uid.encode() in raw])


def check_archive(store, study, objects):
    uid, directory = study.visit.study_uid, store.files.get_result_directory(study.visit.study_uid)
    notes = [result for result in objects.values() if result.Modality == "KO"]
    rejected_uids = {
        item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for note in notes for item in note.ContentSequence[1:]
    }
    valid = [result for name, result in objects.items() if name not in rejected_uids and result.Modality != "KO"]
    assert {result.PatientID for result in valid} == {study.visit.patient.id}
    assert sum(result.Modality == "SEG" for result in valid) <= 1 + (study.scenario == "corrected")
    assert set(Counter((result.SeriesNumber, result.InstanceNumber) for result in valid).values()) == {1}
    current_files = [file for series in store.reports.get_latest_report(uid).series for file in series.files]
    assert {dcmread(directory / file).SOPInstanceUID for file in current_files} <= {
        item.SOPInstanceUID for item in valid
    }


def check_ehr(store, study, messages):
    own, wrong = (
        [raw for raw in messages if f"PID|1||{patient.id}".encode() in raw]
        for patient in (study.visit.patient, study.wrong_patient)
    )
    assert len(own) + len(wrong) == len(messages)
    numbers = [int(file_per_observation([raw])["report_number", ""]) for raw in own]
    assert numbers == sorted(numbers) and len(set(numbers)) == len(set(own))
    latest_file = store.reports.get_latest_report(study.visit.study_uid).message_file
    latest_message = (store.files.get_result_directory(study.visit.study_uid) / latest_file).read_bytes()
    assert file_per_observation(own) == file_per_observation([latest_message])
    assert {code for code, _ in file_per_observation(wrong)} <= {"report_number", "study_uid", "summary", "page"}


if __name__ == "__main__":
    fault_counts = run_fault_injection(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    print("Nothing was lost, doubled, misfiled or stale through", dict(fault_counts))
