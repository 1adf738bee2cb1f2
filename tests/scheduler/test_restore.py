"""A restored backup is compared with a PACS on a real socket before anything is sent."""

from datetime import date, timedelta
from types import SimpleNamespace

import pytest
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage, generate_uid

from gbm_cds.demo.peers import SimulatedPacs
from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.domain.images import Study
from gbm_cds.domain.patient import Patient
from gbm_cds.scheduler.restore import RestoreChecker
from gbm_cds.store.backup import create_backup
from gbm_cds.store.store import Store
from tests.support.outbox import OutboxSite

INLINE_RUNNER = SimpleNamespace(get_result=lambda uid, kind, key, function, *arguments: function(*arguments))


@pytest.fixture
def pacs(tmp_path):
    server = SimulatedPacs(tmp_path)
    yield server
    server.stop()


def restore_site(tmp_path, pacs, archived_series):
    """Return a backup whose report 1 was delivered and whose report 2 is waiting, and whether the PACS confirms it."""
    site = OutboxSite(tmp_path / "site", pacs=pacs.peer)
    site.issue_report("1", "SIM1")
    for row in site.store.deliveries.list_deliveries("1"):
        site.store.deliveries.mark_delivered(row)
    site.issue_report("1", "SIM1")
    create_backup(site.store, tmp_path / "backup")
    add_series(pacs, archived_series)
    store = Store(tmp_path / "backup")
    store.restore.mark_restored_studies()
    assert count_due_files(store) == 0
    return store, RestoreChecker(site.settings, store, INLINE_RUNNER, None).confirm_study("1")


def add_series(pacs, archived_series):
    for number, description, modality in archived_series:
        uids = {"StudyInstanceUID": "1", "SeriesInstanceUID": generate_uid(), "SOPInstanceUID": generate_uid()}
        series = {"SeriesNumber": number, "SeriesDescription": description, "Modality": modality}
        dataset = create_dataset(SOPClassUID=SecondaryCaptureImageStorage, **uids, **series)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        pacs.received.append(pacs.directory / f"{number}.dcm")
        dataset.save_as(pacs.received[-1], enforce_file_format=True)


def count_due_files(store):
    return len(store.deliveries.list_due_deliveries("pacs", 9))


def test_a_study_goes_on_with_a_number_above_those_in_the_pacs(tmp_path, pacs):
    series = [(9101, "AI v1 report", "OT"), (9401, "AI v4 report", "OT"), (9901, "Key images", "KO")]
    store, is_confirmed = restore_site(tmp_path, pacs, series)
    row = store.studies.get_study("1")
    assert (is_confirmed, row.withdrawn, row.min_report_number) == (True, None, 5)
    assert count_due_files(store) == 0, "report 2 would replace report 4"


def test_a_report_that_was_waiting_is_sent_if_the_pacs_has_no_later_one(tmp_path, pacs):
    store, is_confirmed = restore_site(tmp_path, pacs, [(9101, "AI v1 report", "OT")])
    assert (is_confirmed, store.studies.get_study("1").min_report_number, count_due_files(store)) == (True, 3, 3)


def test_a_withdrawal_after_the_backup_is_repeated_and_nothing_older_is_sent(tmp_path, pacs):
    store, _ = restore_site(tmp_path, pacs, [(9101, "AI v1 report", "OT"), (9301, "AI v3 withdrawal", "KO")])
    row = store.studies.get_study("1")
    assert (bool(row.withdrawn), row.min_report_number, count_due_files(store)) == (True, 4, 0)


def test_a_study_whose_results_the_pacs_hides_is_blocked_until_it_is_released(tmp_path, pacs):
    store, is_confirmed = restore_site(tmp_path, pacs, [])
    assert (is_confirmed, count_due_files(store)) == (False, 0)
    assert (store.restore.release_studies(), count_due_files(store)) == (1, 3)
    assert store.studies.get_study("1").min_report_number == 103


def test_a_study_that_was_reported_and_withdrawn_after_the_backup_stays_withdrawn(tmp_path, pacs):
    site = OutboxSite(tmp_path / "site", pacs=pacs.peer)
    create_backup(site.store, tmp_path / "backup")
    add_series(pacs, [(9101, "AI v1 report", "OT"), (9201, "AI v2 withdrawal", "KO")])
    store = Store(tmp_path / "backup")
    store.restore.mark_restored_studies()
    days = [date.today() + timedelta(days=offset) for offset in (-1, 1)]
    assert [*map(store.restore.is_before_restore, days)] == [True, False]
    assert not site.store.restore.is_before_restore(days[0])
    store.studies.begin_fetch(Study(uid="1", patient=Patient(id="SIM1")))
    assert RestoreChecker(site.settings, store, INLINE_RUNNER, None).adopt_chain("1")
    row = store.studies.get_study("1")
    assert (bool(row.withdrawn), row.min_report_number) == (True, 3)
