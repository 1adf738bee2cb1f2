"""The STOW-RS provider, over a real socket."""

import random
from contextlib import closing, contextmanager

import pytest
from dicomweb_client import DICOMwebClient
from pydicom import Dataset, dcmread
from pydicom.uid import RawDataStorage

from gbm_cds.dicom.multipart import MultipartReceiver
from gbm_cds.network.http import create_http_session
from gbm_cds.network.tls import TlsSettings
from gbm_cds.store.store import Store
from gbm_cds.web.server import WebServer
from gbm_cds.web.stow import create_stow_app
from tests.support.dicom_listener import create_test_receiver, create_unused_object, write_small_series
from tests.support.scans import create_visit

CONTENT_TYPE = 'multipart/related; type="application/dicom"; boundary=b0undary'


@contextmanager
def start_provider(directory, **limits):
    store, server = Store(directory), WebServer("127.0.0.1", 0)
    server.start(create_stow_app(create_test_receiver(store, **limits), frozenset()))
    try:
        yield store, f"http://127.0.0.1:{server.port}/dicom-web"
    finally:
        server.stop()


def encode_body(*parts):
    delimiter = b"--b0undary\r\nContent-Type: application/dicom\r\n\r\n"
    return b"".join(delimiter + part + b"\r\n" for part in parts) + b"--b0undary--"


def post_body(url, body, **headers):
    with create_http_session(TlsSettings()) as session:
        return session.post(url, body, headers={"Content-Type": CONTENT_TYPE} | headers, timeout=60)


def list_failure_reasons(response):
    return [item.FailureReason for item in Dataset.from_json(response.json()).FailedSOPSequence]


def test_what_dicomweb_client_sends_is_on_disk_when_it_is_acknowledged(tmp_path):
    visit = create_visit()
    paths = write_small_series(visit, tmp_path)
    create_unused_object(paths[0], RawDataStorage).save_as(tmp_path / "raw.dcm", enforce_file_format=True)
    datasets = [dcmread(path) for path in (*paths, tmp_path / "raw.dcm")]
    with start_provider(tmp_path / "site") as (store, url):
        client = DICOMwebClient(url, create_http_session(TlsSettings()), chunk_size=500)
        response = client.store_instances(datasets, visit.study_uid)
        stored = {item.uid: dcmread(item.path) for item in store.images.list_instances(visit.study_uid) if item.path}
        assert store.studies.get_study(visit.study_uid).wanted
    assert stored == {dataset.SOPInstanceUID: dataset for dataset in datasets[:-1]}
    assert [item.ReferencedSOPInstanceUID for item in response.ReferencedSOPSequence] == [
        dataset.SOPInstanceUID for dataset in datasets
    ]


def test_each_failure_has_its_status_and_leaves_no_file_behind(tmp_path):
    content = write_small_series(create_visit(), tmp_path)[0].read_bytes()
    with start_provider(tmp_path / "site", max_object_gb=1e-5) as (store, url):
        url += "/studies"
        assert post_body(url, encode_body(content), Origin="https://example.org").status_code == 403
        assert post_body(url, content, **{"Content-Type": "application/dicom"}).status_code == 415
        assert post_body(url, encode_body(content)[:-100]).status_code == 400
        assert post_body(url, b"no boundary").status_code == 400
        assert post_body(url, encode_body(content + bytes(10_000))).status_code == 413
        response = post_body(f"{url}/2.25.1", encode_body(content))
        assert (response.status_code, list_failure_reasons(response)) == (409, [0x0110])
        assert store.studies.list_studies() == []
        response = post_body(url, encode_body(content[:-10], b"not DICOM", b"", content))
        assert (response.status_code, list_failure_reasons(response)) == (202, [0xC000] * 3)
        assert len(list(store.files.root.rglob("*.dcm"))) == 1
    with start_provider(tmp_path / "full", min_free_gb=1e9) as (_, url):
        response = post_body(f"{url}/studies", encode_body(content))
        assert (response.status_code, list_failure_reasons(response)) == (503, [0xA700])


def test_a_host_that_is_not_allowed_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("gbm_cds.web.stow.is_host_allowed", lambda host, allowed_hosts: host in allowed_hosts)
    with start_provider(tmp_path) as (_, url):
        response = post_body(f"{url}/studies", b"")
    assert (response.status_code, "allowed_hosts" in response.text) == (403, True)


@pytest.mark.parametrize(
    "content_type", [CONTENT_TYPE, 'Multipart/Related; boundary="b0undary"; type=application/dicom']
)
def test_the_files_are_the_same_however_the_body_is_chunked(tmp_path, content_type):
    visit, rng, store = create_visit(), random.Random(0), Store(tmp_path / "site")
    contents = [path.read_bytes() for path in write_small_series(visit, tmp_path)]
    body = b"A preamble.\r\n" + encode_body(*contents) + b"\r\n"
    with closing(MultipartReceiver(create_test_receiver(store), content_type, False)) as receiver:
        while body:
            receiver.write_chunk(body[: (length := rng.randrange(1, 40))])
            body = body[length:]
        receiver.require_complete_body()
    assert {path.read_bytes() for path in store.files.root.rglob("*.dcm")} == set(contents)
