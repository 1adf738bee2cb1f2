import os
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests
from pydicom import dcmread
from pydicom.uid import SegmentationStorage

from gbm_cds.demo import hl7_messages
from gbm_cds.demo.peers import HOST, SimulatedPacs
from gbm_cds.demo.slide_writer import SimulatedSlideMetadata, write_slide
from gbm_cds.domain.errors import DeliveryError
from gbm_cds.domain.images import Study
from gbm_cds.hl7.client import send_message
from gbm_cds.hl7.listener import MllpListener
from tests.daemon import fault_injection
from tests.support.certificates import create_self_signed_tls
from tests.support.scans import create_patient, create_visit, write_series
from tests.support.service import (
    RULES,
    SHORT_WAIT_SETTINGS,
    DaemonProcess,
    create_site,
    read_results,
    start_test_services,
    wait_until,
)

pytestmark = pytest.mark.slow


def test_kills_and_outages_lose_double_and_misfile_nothing(tmp_path):
    assert len(fault_injection.run_fault_injection(tmp_path, study_count=4, message_count=20, fault_count=10)) == 7


def test_a_hung_worker_is_replaced_and_a_repeatedly_failing_job_blocks_nothing(tmp_path):
    with start_test_services(tmp_path, settings=f"{SHORT_WAIT_SETTINGS}mri_seconds = 30") as service:
        damaged, valid_visit = create_visit(), create_visit()
        for path in (paths := write_series(damaged, tmp_path / "damaged")):
            image = dcmread(path)
            image.BitsStored = 99
            image.save_as(path)
        service.send_images(paths)
        assert "set aside" in service.wait_until_settled(damaged.study_uid, "failed").detail
        hung = next(
            worker for worker in service.workers if any("libtorch" in part.path for part in worker.memory_maps())
        )
        os.kill(hung.pid, signal.SIGSTOP)
        service.send_images(write_series(valid_visit, tmp_path / "sound"))
        service.send_messages(hl7_messages.build_mgmt_message(valid_visit.patient, valid_visit.day, "Methylated"))
        assert len(service.wait_for_reports(valid_visit.study_uid)) == 1
        workers = service.workers
        assert service.stop() == 0 and not psutil.wait_procs(workers, 10)[1]


def test_a_pacs_that_refuses_one_class_gets_the_rest_and_then_that_too(tmp_path):
    with start_test_services(tmp_path) as service:
        stopped_pacs, visit = service.pacs, create_visit()
        stopped_pacs.stop()
        service.pacs = SimulatedPacs(stopped_pacs.directory, stopped_pacs.peer.port, refused={SegmentationStorage})
        service.send_images(write_series(visit, tmp_path / "in"))
        backlog = service.store.deliveries.count_backlog
        wait_until(lambda: [(row.files, "Segmentation" in (row.error or "")) for row in backlog()] == [(1, True)])
        service.pacs.stop()
        service.pacs = SimulatedPacs(stopped_pacs.directory, stopped_pacs.peer.port, service.pacs.received)
        service.wait_until_settled(visit.study_uid)
        assert len(read_results(service.pacs, visit.study_uid, "SEG")) == 1


def test_a_site_that_goes_live_silently_sends_nothing(tmp_path):
    with start_test_services(tmp_path, settings=f"deliver = false\n{SHORT_WAIT_SETTINGS}") as service:
        service.send_images(write_series(visit := create_visit(), tmp_path / "in"))
        assert service.wait_for_reports(visit.study_uid)
        assert (
            service.pacs.received,
            service.ehr.received,
            service.store.deliveries.list_deliveries(visit.study_uid),
        ) == (
            [],
            [],
            [],
        )


def test_hl7_in_and_out_and_the_web_use_tls(tmp_path):
    tls, received = create_self_signed_tls(tmp_path / "site/tls", client_certificates={"hl7"}), []
    ehr = MllpListener(HOST, 0, RULES, lambda raw, _: received.append(raw), tls=tls.create_server_context("hl7"))
    ehr.start()
    files = 'certificate = "tls/site.crt"\nkey = "tls/site.key"\nauthority = "tls/site.crt"'
    uses = 'listeners = ["web"]\nclient_certificates = ["hl7"]\npeers = ["ehr"]'
    with DaemonProcess(
        create_site(tmp_path / "site", f'ehr = "{HOST}:{ehr.port}"\n{SHORT_WAIT_SETTINGS}[tls]\n{files}\n{uses}')
    ) as service:
        visit = create_visit()
        message = hl7_messages.build_mgmt_message(visit.patient, visit.day, "Methylated")
        for client_context in (None, tls.model_copy(update={"certificate": None}).create_client_context()):
            with pytest.raises(DeliveryError):
                send_message(HOST, service.hl7_port, message, 5, client_context)
        send_message(HOST, service.hl7_port, message, 30, tls.create_client_context())
        service.send_images(write_series(visit, tmp_path / "in"))
        service.wait_until_settled(visit.study_uid)
        assert requests.get(f"https://{HOST}:{service.web_port}/healthz", verify=tls.authority, timeout=30).ok
    ehr.stop()
    assert b"MGMT promoter: methylated" in received[-1]


class UnreliablePacs(SimulatedPacs):
    """Stores the first object but aborts without a response, and delays its response to the second."""

    def handle_store(self, event):
        status = super().handle_store(event)
        if len(self.received) == 1:
            event.assoc.abort(block=False)
        elif len(self.received) == 2:
            time.sleep(5)
        return status


def test_a_lost_acknowledgement_resends_the_same_bytes_and_a_hung_slide_job_blocks_nothing(tmp_path):
    with start_test_services(tmp_path) as service:
        stopped_pacs, visit = service.pacs, create_visit()
        stopped_pacs.stop()
        service.pacs = UnreliablePacs(stopped_pacs.directory, stopped_pacs.peer.port)
        service.send_images(write_series(visit, tmp_path / "first"))
        service.wait_until_settled(visit.study_uid)
        first, resent = (
            Path(dataset.filename).read_bytes() for dataset in read_results(service.pacs, visit.study_uid, "SEG")
        )
        assert first == resent

        def is_unused(worker):
            return not any("libtorch" in part.path or "typst" in part.path for part in worker.memory_maps())

        (slide_worker,) = filter(is_unused, service.workers)
        os.kill(slide_worker.pid, signal.SIGSTOP)
        slide, later, store = Study(uid="2.25.1", patient=create_patient()), create_visit(), service.store
        service.send_images(
            write_slide(tmp_path / "slide", SimulatedSlideMetadata(slide), np.zeros((256, 256, 3), np.uint8), 2)
        )
        wait_until(lambda: store.studies.get_study(slide.uid).state == "analysing")
        service.send_images(write_series(later, tmp_path / "later"))
        service.send_messages(hl7_messages.build_mgmt_message(visit.patient, visit.day, "Methylated"))
        wait_until(
            lambda: (
                store.reports.get_latest_report(later.study_uid)
                and len(store.reports.list_reports(visit.study_uid)) == 2
            )
        )
        assert store.studies.get_study(slide.uid).state == "analysing"
