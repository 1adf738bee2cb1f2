import queue

import pytest
from pydicom import dcmread
from pydicom.uid import CTImageStorage, EnhancedMRImageStorage, MRImageStorage
from pynetdicom import build_context, evt

from gbm_cds.config.settings import Settings
from gbm_cds.dicom.association import open_association
from gbm_cds.dicom.commitment import COMMITMENT_CLASS, COMMITMENT_INSTANCE
from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.dicom.send import send_files
from tests.support.dicom_listener import start_listener, write_small_series
from tests.support.scans import create_visit


def test_only_stored_files_are_committed_and_an_unknown_requester_gets_the_report_on_its_association(tmp_path):
    visit, reports = create_visit(), queue.Queue()
    paths = [
        *write_small_series(visit, tmp_path),
        write_small_series(visit, tmp_path / "ct", SOPClassUID=CTImageStorage)[0],
    ]
    stored, misclassified, lost, dropped = (dcmread(path).SOPInstanceUID for path in paths)
    references = [
        (stored, MRImageStorage),
        (misclassified, EnhancedMRImageStorage),
        (lost, MRImageStorage),
        (dropped, CTImageStorage),
        ("2.25.404", MRImageStorage),
    ]
    items = [create_dataset(ReferencedSOPInstanceUID=uid, ReferencedSOPClassUID=name) for uid, name in references]

    def handle_report(event):
        report = event.event_type, event.event_information
        event.assoc.bind(evt.EVT_PDU_SENT, lambda _: reports.put(report))
        return 0, None

    handlers = [(evt.EVT_N_EVENT_REPORT, handle_report)]
    with (
        start_listener(tmp_path / "site") as (store, peer),
        open_association("SCANNER", peer, [build_context(COMMITMENT_CLASS)], evt_handlers=handlers) as association,
    ):

        def send_action(action_type, **attributes):
            request = create_dataset(**attributes)
            return association.send_n_action(request, action_type, COMMITMENT_CLASS, COMMITMENT_INSTANCE)[0].Status

        assert not any(send_files("SCANNER", peer, paths))
        (lost_instance,) = (item for item in store.images.list_instances(visit.study_uid) if item.uid == lost)
        store.files.get_image_path(visit.study_uid, lost_instance.digest).unlink()
        assert send_action(1, TransactionUID="2.25.1") == send_action(1, ReferencedSOPSequence=items) == 0x0115
        assert send_action(2, TransactionUID="2.25.1", ReferencedSOPSequence=items) == 0x0123
        assert send_action(1, TransactionUID="2.25.1", ReferencedSOPSequence=items) == 0
        event_type, report = reports.get(timeout=60)
    assert (event_type, report.TransactionUID) == (2, "2.25.1")
    assert [item.ReferencedSOPInstanceUID for item in report.ReferencedSOPSequence] == [stored]
    assert {item.ReferencedSOPInstanceUID: item.FailureReason for item in report.FailedSOPSequence} == {
        misclassified: 0x0119,
        lost: 0x0112,
        dropped: 0x0122,
        "2.25.404": 0x0112,
    }


def test_commitment_can_be_asked_only_of_a_dimse_archive():
    with pytest.raises(ValueError, match=r"commitment\.archives names 'slides'"):
        Settings(destination=[{"name": "slides", "url": "https://127.0.0.1"}], commitment={"archives": ["slides"]})
