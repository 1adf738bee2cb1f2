"""The outbox against scripted peers on real sockets."""

import socketserver
import sys
import threading
import time
from contextlib import ExitStack

import pytest
from pydicom.uid import SegmentationStorage

from gbm_cds.delivery import outbox, transports
from gbm_cds.delivery.routes import list_held_destinations
from gbm_cds.demo.peers import HOST, SimulatedPacs
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.review import Review
from gbm_cds.hl7.framing import FrameReader, frame_message
from tests.support.outbox import NOW, OutboxSite
from tests.support.ports import find_free_port

REVIEW = Review(reviewer="sim", reviewer_name="SIMULATED", organization="Simulated", reviewed_at=NOW, report_number=1)
DIRECTORY_TRANSPORT = """
import shutil
from pathlib import Path

from gbm_cds.delivery.transport import Transport
from gbm_cds.domain.media_types import HL7_MEDIA_TYPE


class DirectoryTransport(Transport):
    media_types = frozenset({HL7_MEDIA_TYPE})

    def send_artifacts(self, paths):
        for path in paths:
            shutil.copy(path, self.destination.options["directory"])
            yield None

    def check_connection(self):
        Path(self.destination.options["directory"]).stat()
"""


@pytest.fixture
def exit_stack(monkeypatch):
    monkeypatch.setattr(outbox, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(outbox, "SPLIT_SECONDS", 0.5)
    monkeypatch.setattr(outbox, "get_retry_delay_seconds", lambda attempts: 0.2)
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def create_site(tmp_path, exit_stack):
    def open_site(**settings):
        site = OutboxSite(tmp_path, **settings)
        for item in site.outboxes:
            exit_stack.callback(item.stop)
        return site

    return open_site


@pytest.fixture
def ehr(exit_stack):
    """An EHR that acknowledges with `codes[control ID]`, AA by default. For None it never responds."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            control_id = FrameReader(self.request, 2**20).read_message(30, wait_for_start=False).split(b"|")[9].decode()
            if not (code := server.codes.get(control_id, "AA")):
                self.request.recv(1)
                return
            server.accepted += [control_id] * (code == "AA")
            self.request.sendall(frame_message(f"MSH|^~\\&|||||||ACK|1|P|2.5.1\rMSA|{code}|{control_id}\r".encode()))

    server = exit_stack.enter_context(socketserver.ThreadingTCPServer((HOST, 0), Handler))
    server.daemon_threads, server.codes, server.accepted = True, {}, []
    server.address = f"{HOST}:{server.server_address[1]}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    exit_stack.callback(server.shutdown)
    return server


@pytest.mark.parametrize("fault", ["abort", "hang"])
def test_an_object_that_breaks_its_association_delays_no_other(tmp_path, create_site, exit_stack, fault):
    recovered = threading.Event()

    class FailingPacs(SimulatedPacs):
        def handle_store(self, event):
            if (event.dataset.PatientID, event.dataset.SOPClassUID) == ("POISON", SegmentationStorage):
                if fault == "hang":
                    recovered.wait()
                elif not recovered.is_set():
                    event.assoc.abort(block=False)
                    return 0
            return super().handle_store(event)

    pacs = FailingPacs(tmp_path / "pacs")
    exit_stack.callback(pacs.stop)
    exit_stack.callback(recovered.set)
    site = create_site(pacs=pacs.peer)
    site.issue_report("1", "POISON")
    site.issue_report("2", "SIM2")
    site.send_until(lambda: site.list_states("2") == ["delivered"] * 3)
    site.send_until(lambda: site.list_states("1") == ["waiting", "delivered", "delivered"])
    if fault == "abort":
        assert "Segmentation" in site.get_error("1") and "AE title" not in site.get_error("1")
    recovered.set()
    site.send_until(lambda: not site.store.deliveries.count_backlog())
    assert len(pacs.received) == 6


def test_messages_that_the_ehr_never_acknowledges_delay_no_other_patient(create_site, ehr):
    ehr.codes = {"A-1": None, "B-1": None}
    site = create_site(ehr=ehr.address)
    for study_uid, patient_id in enumerate("ABC"):
        site.issue_report(str(study_uid), patient_id)
    site.send_until(lambda: ehr.accepted == ["C-1"])


def test_no_retraction_is_sent_for_a_report_that_the_ehr_refused(create_site, ehr):
    ehr.codes = {"WRONG-1": "AE", "WRONG-2": "AE"}
    site = create_site(ehr=ehr.address)
    site.issue_report("1", "WRONG")
    site.send_until(lambda: site.get_error("1"))
    site.issue_report("1", "WRONG", withdrawn="Misfiled.")
    site.issue_report("1", "RIGHT")
    site.send_until(lambda: site.list_states("1") == ["cancelled", "cancelled", "delivered"])
    assert ehr.accepted == ["RIGHT-3"]


@pytest.mark.parametrize(
    ("next_patient_id", "expected"), [("RIGHT", ["A-1", "RIGHT-3", "A-2"]), ("A", ["A-1", "A-2", "A-3"])]
)
def test_a_refused_retraction_blocks_only_its_own_patients_chain(create_site, ehr, next_patient_id, expected):
    ehr.codes = {"A-2": "AR"}
    site = create_site(ehr=ehr.address)
    site.issue_report("1", "A")
    site.send_until(lambda: site.list_states("1") == ["delivered"])
    site.issue_report("1", "A", withdrawn="Misfiled.")
    site.issue_report("1", next_patient_id)
    site.send_until(lambda: site.store.deliveries.list_deliveries("1")[1].attempts > 1)
    ehr.codes = {}
    site.send_until(lambda: not site.store.deliveries.count_backlog())
    assert ehr.accepted == expected


def test_an_outage_is_recorded_for_every_study_and_counts_as_not_arrived(create_site):
    site = create_site(ehr=f"{HOST}:{find_free_port()}")
    for study_uid in "12":
        site.issue_report(study_uid, f"SIM{study_uid}")
    site.send_until(lambda: site.get_error("1") and site.get_error("2"))
    site.issue_report("1", "SIM1", withdrawn="Misfiled.")
    site.send_until(lambda: site.list_states("1") == ["cancelled", "cancelled"])
    assert "can't be reached" in site.get_error("2")


def test_a_retry_time_from_before_a_backward_clock_step_is_due(create_site, ehr):
    site = create_site(ehr=ehr.address)
    site.issue_report("1", "A")
    site.store.deliveries.mark_failed(site.store.deliveries.list_deliveries("1"), "down", time.time() + 3600)
    site.send_until(lambda: ehr.accepted == ["A-1"])


def test_a_held_destination_gets_only_accepted_reports_and_their_retractions(create_site, ehr):
    site = create_site(ehr=ehr.address, hold_for_review=["ehr"])
    assert list_held_destinations(site.settings, {"mri"}) == ["ehr"]
    for fields in ({}, {"withdrawn": "Rejected."}, {}, {"review": REVIEW}):
        site.issue_report("1", "A", **fields)
    site.send_until(lambda: site.list_states("1") == ["delivered"])
    site.issue_report("1", "A")
    site.issue_report("1", "A", withdrawn="Misfiled.")
    site.send_until(lambda: not site.store.deliveries.count_backlog())
    assert ehr.accepted == ["A-4", "A-6"]


def test_a_transport_is_added_as_one_module(tmp_path, monkeypatch, create_site, exit_stack):
    destination = {"name": "share", "transport": "directory", "options": {"directory": str(tmp_path / "share")}}
    with pytest.raises(InvalidInputError, match="transport = 'directory'; choose one of dicom, fhir, mllp, stow"):
        create_site(destination=[destination])
    (tmp_path / "share").mkdir()
    (tmp_path / "directory.py").write_text(DIRECTORY_TRANSPORT)
    monkeypatch.setattr(transports, "__path__", [*transports.__path__, str(tmp_path)])
    exit_stack.callback(sys.modules.pop, f"{transports.__name__}.directory", None)
    site = create_site(destination=[destination])
    site.issue_report("1", "A")
    site.send_until(lambda: site.list_states("1") == ["delivered"])
    assert [path.read_text().split("|")[9] for path in (tmp_path / "share").iterdir()] == ["A-1"]
