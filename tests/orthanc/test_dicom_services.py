"""Forwarding, retrieval and storage commitment against Orthanc, with the listener in this process and no analysis."""

from contextlib import ExitStack
from datetime import date, datetime
from types import SimpleNamespace

import pytest
import requests
from pydicom import dcmread
from pydicom.uid import CTImageStorage, SecondaryCaptureImageStorage, generate_uid

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.settings import StorageSettings
from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.codes import derive_instance_uid
from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.domain.findings import Report
from gbm_cds.domain.issued_report import IssuedReport, ResultSeries
from gbm_cds.scheduler.catch_up import CatchUpQuery
from gbm_cds.scheduler.commitment import request_due_commitments
from gbm_cds.scheduler.prior_studies import PriorStudyFetcher
from gbm_cds.scheduler.retention import apply_retention_policy
from gbm_cds.web.server import WebServer
from gbm_cds.web.stow import create_stow_app
from tests.support.dicom_listener import create_test_receiver, create_unused_object, start_listener, write_small_series
from tests.support.orthanc import Orthanc, require_plugin
from tests.support.ports import find_free_port
from tests.support.scans import create_visit
from tests.support.service import create_site, wait_until

pytestmark = pytest.mark.slow
PHILIPS_SERIES_DATA = "1.3.46.670589.11.0.0.12.2"


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    """An Orthanc that forwards nothing by itself, and our listener and STOW-RS provider."""
    site, port = create_site(tmp_path_factory.mktemp("dicom-services") / "site"), find_free_port()
    with ExitStack() as stack:
        stow_server = WebServer("127.0.0.1", 0)
        stack.callback(stow_server.stop)
        orthanc = Orthanc(
            site,
            port,
            LuaScripts=[],
            Plugins=[require_plugin("OrthancDicomWeb", "orthanc-dicomweb")],
            DicomWeb={"Servers": {"gbm_cds": [f"http://127.0.0.1:{stow_server.port}/dicom-web/"]}},
        )
        stack.callback(orthanc.stop)
        store, _ = stack.enter_context(start_listener(site.root, port=port, requesters=[orthanc.peer]))
        stow_server.start(create_stow_app(create_test_receiver(store), frozenset()))
        yield SimpleNamespace(site=site, orthanc=orthanc, store=store)


def post_json(orthanc, path, body):
    response = requests.post(orthanc.url + path, json=body, timeout=60)
    assert response.ok, response.text
    return response.json()


def find_resource_id(orthanc, uid):
    return requests.post(f"{orthanc.url}/tools/lookup", str(uid), timeout=60).json()[0]["ID"]


def list_stored_uids(store, study_uid):
    return {instance.uid for instance in store.images.list_instances(study_uid) if instance.path}


def upload_mixed_study(orthanc, directory):
    """Upload two MR series, with a private object inside one, beside a capture and a SEG of ours."""
    visit, own_series_uid = create_visit(), generate_uid()
    paths = [path for name in ("t2", "flair") for path in write_small_series(visit, directory, name)]
    own_seg = {"SeriesInstanceUID": own_series_uid, "SOPInstanceUID": derive_instance_uid(own_series_uid, 1)}
    datasets = [
        create_unused_object(paths[0], PHILIPS_SERIES_DATA, InstanceNumber=0),
        create_unused_object(paths[0], SecondaryCaptureImageStorage, SeriesInstanceUID=generate_uid(), Modality="OT"),
        create_unused_object(paths[0], CTImageStorage, SeriesInstanceUID=generate_uid()),
    ]
    seg = dcmread(paths[0])
    seg.update({"SOPClassUID": "1.2.840.10008.5.1.4.1.1.66.4", "Modality": "SEG", "InstanceNumber": 1, **own_seg})
    for index, dataset in enumerate([*datasets, seg]):
        dataset.save_as(directory / f"extra-{index}.dcm", enforce_file_format=True)
    orthanc.upload_files([*paths, *directory.glob("extra-*.dcm")])
    return read_instance(paths[0]).study, {dcmread(path).SOPInstanceUID for path in paths}


def create_fetcher(peers, method):
    source = {"url": f"{peers.orthanc.url}/dicom-web"} if method == "dicomweb" else {"retrieve": method}
    configuration = load_configuration(peers.site, pacs=str(peers.orthanc.peer), earlier_studies=source)
    return PriorStudyFetcher(configuration, peers.store, create_test_receiver(peers.store))


@pytest.mark.parametrize("method", ["get", "move", "dicomweb"])
def test_every_image_is_retrieved_from_a_study_that_holds_other_classes(peers, tmp_path, method):
    fetcher, (study, image_uids) = create_fetcher(peers, method), upload_mixed_study(peers.orthanc, tmp_path)
    (match,) = fetcher.query_studies(study.patient.id, "MR")
    assert (match.uid, match.day, match.patient.birth_date) == (study.uid, study.day, study.patient.birth_date)
    assert fetcher.query_studies("*", "MR") == fetcher.query_studies(study.patient.id, "SM") == []
    fetcher.fetch_studies([match])
    assert list_stored_uids(peers.store, study.uid) == image_uids
    assert not (fetcher.needs_retrieval(study) or peers.store.studies.get_study(study.uid).wanted)


@pytest.mark.parametrize("method", ["get", "dicomweb"])
def test_catch_up_retrieves_a_study_that_arrived_during_an_outage(peers, tmp_path, method):
    fetcher = create_fetcher(peers, method)
    earlier_study, _ = upload_mixed_study(peers.orthanc, tmp_path / "earlier")
    CatchUpQuery(fetcher).run_query()
    study, image_uids = upload_mixed_study(peers.orthanc, tmp_path / "missed")
    CatchUpQuery(fetcher).run_query()
    assert list_stored_uids(peers.store, study.uid) == image_uids
    assert peers.store.studies.get_study(study.uid).wanted and not peers.store.studies.get_study(earlier_study.uid)


@pytest.mark.parametrize("path", ["/modalities/gbm_cds/store", "/dicom-web/servers/gbm_cds/stow"])
def test_orthanc_sends_a_whole_study_with_a_private_class(peers, tmp_path, path):
    study, image_uids = upload_mixed_study(peers.orthanc, tmp_path)
    post_json(peers.orthanc, path, {"Resources": [find_resource_id(peers.orthanc, study.uid)], "Synchronous": True})
    assert list_stored_uids(peers.store, study.uid) == image_uids


def test_orthanc_gets_our_commitment_for_the_images_that_we_hold(peers, tmp_path):
    orthanc, visit = peers.orthanc, create_visit()
    paths = write_small_series(visit, tmp_path)
    orthanc.upload_files(paths)
    uids = [dcmread(path).SOPInstanceUID for path in paths]

    def request_commitment():
        body = {"Resources": [find_resource_id(orthanc, visit.study_uid)]}
        path = post_json(orthanc, "/modalities/gbm_cds/storage-commitment", body)["Path"]
        return wait_until(lambda: (report := orthanc.get(path).json())["Status"] != "Pending" and report, 60)

    post_json(orthanc, "/modalities/gbm_cds/store", {"Resources": [find_resource_id(orthanc, uid) for uid in uids[:2]]})
    report = request_commitment()
    assert {item["SOPInstanceUID"] for item in report["Success"]} == set(uids[:2])
    assert [(item["SOPInstanceUID"], item["FailureReason"]) for item in report["Failures"]] == [(uids[2], 0x0112)]
    post_json(orthanc, "/modalities/gbm_cds/store", {"Resources": [find_resource_id(orthanc, uids[2])]})
    assert request_commitment()["Status"] == "Success"


def test_images_expire_only_after_orthanc_commits_to_our_results_and_a_lost_result_is_sent_again(peers, tmp_path):
    orthanc, store, visit = peers.orthanc, peers.store, create_visit()
    uid, configuration = visit.study_uid, {"pacs": str(orthanc.peer), "commitment": {"archives": ["pacs"]}}
    settings = load_configuration(peers.site, **configuration).settings
    store.images.save_instance(read_instance(write_small_series(visit, tmp_path)[0]))
    result_paths = write_small_series(visit, store.files.get_result_directory(uid), Modality="OT")
    files = tuple(path.name for path in result_paths)
    report = Report(
        patient_id="1",
        study_uid=uid,
        number=1,
        issued_at=datetime.now(),
        moment=AssessmentTime(today=date.today()),
        findings=(),
    )
    series = [ResultSeries(kind="overlay", basis="", uid="1", files=files)]
    issued_report = IssuedReport(report=report, summary="", chart=Chart(patient=visit.patient), series=series)
    store.reports.add_report(store.studies.get_study(uid), issued_report, "", {"pacs": files})
    store.studies.set_state(store.studies.get_study(uid), "reported", "", settled=True)

    def list_waiting_deliveries():
        return [row for row in store.deliveries.list_deliveries(uid) if row.state == "waiting"]

    def deliver_and_request_commitment(paths):
        orthanc.upload_files(paths)
        for row in list_waiting_deliveries():
            store.deliveries.mark_delivered(row)
        apply_retention_policy(store, StorageSettings(keep_images_days=0, least_free_gb=0), ["pacs"])
        assert list_stored_uids(store, uid)
        request_due_commitments(settings, store)

    deliver_and_request_commitment(result_paths[1:])
    assert [row.file for row in wait_until(list_waiting_deliveries, 60)] == [files[0]]
    deliver_and_request_commitment(result_paths[:1])
    wait_until(lambda: not store.commitments.list_uncommitted_studies("pacs"), 60)
    apply_retention_policy(store, StorageSettings(keep_images_days=0, least_free_gb=0), ["pacs"])
    assert not list_stored_uids(store, uid)


@pytest.mark.parametrize("restarts_orthanc", [False, True])
def test_the_shipped_script_forwards_what_arrived_while_we_were_down(tmp_path, restarts_orthanc):
    site, port, visit = create_site(tmp_path / "site"), find_free_port(), create_visit()
    paths = [path for name in ("t1", "t2", "flair") for path in write_small_series(visit, tmp_path, name)]
    # A history shorter than the number of failed jobs, as in an Orthanc with other traffic.
    overrides = {"StableAge": 1} | ({} if restarts_orthanc else {"JobsHistorySize": 1})
    orthanc = Orthanc(site, port, **overrides)
    try:
        orthanc.upload_files(paths)
        wait_until(lambda: (site.root / "orthanc.log").read_text().count("DicomAssociation - connecting") >= 6, 60)
        if restarts_orthanc:
            orthanc.stop()
            orthanc = Orthanc(site, port, **overrides)
        with start_listener(site.root, port=port) as (store, _):
            wait_until(lambda: len(list_stored_uids(store, visit.study_uid)) == len(paths), 60)
    finally:
        orthanc.stop()


def test_the_shipped_script_forwards_the_rest_of_a_series_with_a_corrupt_object(tmp_path):
    site, port, visit = create_site(tmp_path / "site"), find_free_port(), create_visit()
    paths = write_small_series(visit, tmp_path)
    for path in paths[:2]:
        (dataset := dcmread(path)).Rows = 100
        dataset.save_as(path)
    with ExitStack() as stack:
        store, _ = stack.enter_context(start_listener(site.root, port=port))
        stack.callback((orthanc := Orthanc(site, port, StableAge=1)).stop)
        orthanc.upload_files(paths)

        wait_until(lambda: any(job["State"] == "Success" for job in orthanc.get("/jobs?expand").json()), 60)
        assert list_stored_uids(store, visit.study_uid) == {dcmread(paths[2]).SOPInstanceUID}
