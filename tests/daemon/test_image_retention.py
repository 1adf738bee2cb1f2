"""A full disk, retention and erasure lose no analysis, and leave no patient data behind."""

import pytest
from pydicom.uid import GrayscaleSoftcopyPresentationStateStorage, generate_uid

from gbm_cds.config.settings import StorageSettings
from gbm_cds.dicom.send import send_files
from gbm_cds.scheduler.retention import apply_retention_policy
from tests.support.dicom_listener import create_unused_object, start_listener, write_small_series
from tests.support.scans import create_visit, write_series
from tests.support.service import start_test_services, wait_until

pytestmark = pytest.mark.slow
FULL_DISK = StorageSettings(least_free_gb=1e9)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with start_test_services(tmp_path_factory.mktemp("retention")) as service:
        yield service


def test_a_study_that_a_full_disk_interrupted_is_analysed_whole(service, tmp_path):
    visit, store = create_visit(), service.store
    paths = write_series(visit, tmp_path)
    with start_listener(service.site) as (_, peer), start_listener(service.site, min_free_gb=1e9) as (_, full_peer):
        assert all(send_files("SCANNER", full_peer, paths[-2:]))
        assert not any(send_files("SCANNER", peer, paths[:-2]))
    assert "2 images could not be stored" in service.wait_until_settled(visit.study_uid, "failed").detail
    apply_retention_policy(store, FULL_DISK)
    service.send_images(paths[-2:])
    row = service.wait_until_settled(visit.study_uid)
    assert len(row.parsed_analysis.mri.task.scans["flair"].slices) == len(paths)
    assert store.reports.get_latest_report(visit.study_uid).report.number == 1


def test_after_retention_a_part_of_a_study_never_replaces_its_analysis(service, tmp_path):
    visit, store = create_visit(), service.store
    uid, renamed = visit.study_uid, {"PatientName": f"{visit.patient.name}^Q"}
    flair_paths, t2_paths = (write_series(visit, tmp_path, name) for name in ("flair", "t2"))
    service.send_images([*t2_paths, *flair_paths])
    analysis = service.wait_until_settled(uid).parsed_analysis
    report_count = len(store.reports.list_reports(uid))
    apply_retention_policy(store, FULL_DISK)
    assert not store.images.list_instances(uid)

    state = create_unused_object(
        flair_paths[0],
        GrayscaleSoftcopyPresentationStateStorage,
        Modality="PR",
        SeriesInstanceUID=generate_uid(),
        **renamed,
    )
    state.save_as(tmp_path / "state.dcm", enforce_file_format=True)
    stray_paths = write_small_series(visit, tmp_path / "stray", SeriesDescription="Localizer", **renamed)
    for paths in ([tmp_path / "state.dcm"], stray_paths[:1], flair_paths):
        service.send_images(paths)
        assert service.wait_until_settled(uid).parsed_analysis == analysis
    assert "send the whole study again" in "".join(event.text for event in store.events.list_events(uid))
    assert len(store.reports.list_reports(uid)) == report_count

    service.pacs.archive.append([*flair_paths, *t2_paths])
    store.studies.request_rerun(uid, "test")
    wait_until(lambda: not store.images.get_removal_time(uid))
    assert service.wait_until_settled(uid).parsed_analysis.mri.task.scans.keys() == {"flair", "t2"}
    assert sum(bool(instance.path) for instance in store.images.list_instances(uid)) == 1 + 2 * len(flair_paths)
