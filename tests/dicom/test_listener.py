import random
import socket
import struct
import subprocess
import tracemalloc
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import pytest
from pydicom import Dataset, dcmread
from pydicom.uid import (
    MPEG4HP41,
    CTImageStorage,
    DeflatedExplicitVRLittleEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    MRImageStorage,
    RawDataStorage,
)
from pynetdicom import _config, build_context
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from sqlalchemy import text

from gbm_cds.dicom.association import create_application_entity, open_association
from gbm_cds.dicom.headers import read_instance
from gbm_cds.dicom.send import send_echo, send_files, store_files
from gbm_cds.domain.errors import DeliveryError, InvalidInputError
from tests.support.certificates import create_self_signed_tls
from tests.support.dicom_listener import create_unused_object, start_listener, write_small_series
from tests.support.requirements import require_program
from tests.support.scans import create_visit, write_series
from tests.support.service import wait_until


@pytest.mark.parametrize(
    ("compress", "propose"), [("dcmconv", "-xi"), ("dcmcjpeg", "-xs"), ("dcmcjpls", "-xt"), ("dcmcrle", "-xr")]
)
def test_what_dcmtk_sends_is_on_disk_when_it_is_acknowledged(tmp_path, compress, propose):
    visit = create_visit()
    path = write_series(visit, tmp_path)[20]
    pixels = dcmread(path).pixel_array
    subprocess.run([require_program(compress, "dcmtk"), path, path], check=True)
    with start_listener(tmp_path) as (store, peer):
        subprocess.run(
            [require_program("storescu", "dcmtk", system=True), propose, peer.host, str(peer.port), path], check=True
        )
        (stored_instance,) = store.images.list_instances(visit.study_uid)
    assert (dcmread(stored_instance.path).pixel_array == pixels).all()


@pytest.mark.filterwarnings("ignore")
def test_uids_do_not_affect_paths_and_unused_classes_are_acknowledged_but_not_stored(tmp_path):
    visit = create_visit()
    traversal_path = write_series(visit, tmp_path / "in", StudyInstanceUID="../../../outside")[0]
    ct_path = write_series(visit, tmp_path / "ct", SOPClassUID=CTImageStorage)[0]
    with start_listener(tmp_path / "site") as (store, peer):
        assert list(send_files("TEST", peer, [traversal_path, ct_path])) == [None, None]
        assert [path.parents[2] for path in (tmp_path / "site").rglob("*.dcm")] == [store.files.root / "studies"]
        assert store.studies.get_study(visit.study_uid)


@pytest.mark.filterwarnings("ignore")
def test_corrupt_objects_get_a_failure_status_and_the_listener_continues(tmp_path, monkeypatch):
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)  # which sends the bytes unread
    path, rng = write_series(create_visit(), tmp_path)[0], random.Random(0)
    valid_content, start = path.read_bytes(), 144 + dcmread(path).file_meta.FileMetaInformationGroupLength
    with (
        start_listener(tmp_path) as (_, peer),
        open_association("TEST", peer, [build_context(MRImageStorage, ExplicitVRLittleEndian)]) as association,
    ):

        def send_content(content):
            path.write_bytes(content)
            return association.send_c_store(path).Status

        assert {send_content(valid_content[: rng.randrange(start + 1, len(valid_content))]) for _ in range(20)} == {
            0xC000
        }
        for _ in range(60):
            offset = rng.randrange(start, start + 700)
            assert send_content(valid_content[:offset] + rng.randbytes(3) + valid_content[offset + 3 :]) in (0, 0xC000)
        assert send_content(valid_content) == 0


def test_on_a_nearly_full_disk_new_images_are_refused_and_counted_until_they_are_stored(tmp_path):
    visit = create_visit()
    paths = write_small_series(visit, tmp_path)
    with start_listener(tmp_path) as (store, peer), start_listener(tmp_path, min_free_gb=1e9) as (_, full_peer):
        assert list(send_files("TEST", peer, paths[:1])) == [None]
        duplicate_error, *errors = send_files("TEST", full_peer, paths)
        assert duplicate_error is None and all("0xa700" in str(error) for error in errors)
        assert store.images.count_refused(visit.study_uid) == 2
        assert not any(send_files("TEST", peer, paths[1:]))
        assert store.images.count_refused(visit.study_uid) == 0


@pytest.mark.parametrize(
    ("sop_class", "syntax", "has_study"),
    [
        ("1.3.46.670589.11.0.0.12.2", ExplicitVRLittleEndian, True),  # Philips MR series data
        ("1.3.12.2.1107.5.9.1", ImplicitVRLittleEndian, True),  # Siemens CSA non-image
        ("1.2.840.10008.5.1.4.1.1.999", DeflatedExplicitVRLittleEndian, True),  # unknown to pydicom
        ("1.2.840.10008.5.1.4.1.1.77.1.1.1", MPEG4HP41, True),  # a video that we cannot decode
        ("1.2.840.10008.5.1.4.38.1", ExplicitVRLittleEndian, False),  # a hanging protocol
    ],
)
def test_any_other_storage_class_is_acknowledged_and_dropped(tmp_path, sop_class, syntax, has_study):
    visit = create_visit()
    paths = write_small_series(visit, tmp_path)
    dataset = create_unused_object(paths[0], sop_class, syntax)
    if not has_study:
        del dataset.StudyInstanceUID, dataset.SeriesInstanceUID
    dataset.save_as(tmp_path / "unused.dcm", enforce_file_format=True)
    with start_listener(tmp_path / "site") as (store, peer):
        assert not any(send_files("TEST", peer, [paths[0], tmp_path / "unused.dcm", *paths[1:]]))
        assert len(store.images.list_instances(visit.study_uid)) == len(paths) + has_study
        assert len(list(store.files.root.rglob("*.dcm"))) == len(paths)


def test_a_service_that_is_not_provided_is_rejected(tmp_path):
    contexts = [build_context(MRImageStorage), build_context("1.2.840.10008.5.1.4.1.2.2.1")]
    with start_listener(tmp_path) as (_, peer), open_association("TEST", peer, contexts) as association:
        assert [context.abstract_syntax for context in association.accepted_contexts] == [MRImageStorage]


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_large_unused_object_takes_little_memory(tmp_path, is_nested):
    visit, payload_bytes = create_visit(), 96 * 2**20
    dataset, item = create_unused_object(write_small_series(visit, tmp_path)[0], RawDataStorage), Dataset()
    (item if is_nested else dataset).add_new(0x00291010, "OB", bytes(payload_bytes))
    dataset.add_new(0x00291020, "SQ", [item])
    dataset[0x00291020].is_undefined_length = True
    dataset.save_as(tmp_path / "raw.dcm", enforce_file_format=True)
    with start_listener(tmp_path / "site") as (store, peer):
        command = [require_program("storescu", "dcmtk", system=True), "-R", peer.host, str(peer.port)]
        tracemalloc.start()
        try:
            subprocess.run([*command, tmp_path / "raw.dcm"], check=True)
            peak_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert [instance.sop_class for instance in store.images.list_instances(visit.study_uid)] == [RawDataStorage]
    assert peak_bytes < payload_bytes / 4


def test_an_object_or_a_pdu_over_the_limit_aborts_the_association(tmp_path):
    with start_listener(tmp_path, max_object_gb=10e-6) as (store, peer):
        assert all(send_files("TEST", peer, write_series(create_visit(), tmp_path)[:1]))
        with socket.create_connection((peer.host, peer.port), 20) as connection, suppress(ConnectionResetError):
            connection.sendall(struct.pack(">BBL", 1, 0, 2**32 - 1))
            assert connection.recv(100)[:1] in (b"", b"\x07")
        send_echo("TEST", peer)
        assert store.studies.list_studies() == []


@pytest.mark.parametrize("pdu_bytes", [16, 1000, 0])
def test_the_file_is_the_same_however_either_side_cuts_its_messages(tmp_path, pdu_bytes):
    visit = create_visit()
    image = dcmread(write_series(visit, tmp_path)[0])
    with start_listener(tmp_path) as (store, peer):
        association = create_application_entity("TEST").associate(
            peer.host, peer.port, [build_context(MRImageStorage, ExplicitVRLittleEndian)], max_pdu=pdu_bytes
        )
        association.acceptor.primitive.maximum_length_received = pdu_bytes
        assert (association.send_c_store(image, msg_id=7).Status, association.dimse.maximum_pdu_size) == (0, pdu_bytes)
        association.release()
        (stored_instance,) = store.images.list_instances(visit.study_uid)
    stored = dcmread(stored_instance.path)
    assert (stored, stored.file_meta.MediaStorageSOPInstanceUID) == (image, image.SOPInstanceUID)
    assert stored_instance == read_instance(Path(stored_instance.path))  # its digest too


def encode_store_fragments(association, data_set):
    request, message = C_STORE(), C_STORE_RQ()
    request.MessageID, request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = 1, MRImageStorage, "2.25.1"
    request.DataSet = BytesIO(data_set)
    message.primitive_to_message(request)
    return list(message.encode_msg(association.accepted_contexts[0].context_id, 2**20))


def test_half_an_object_leaves_nothing_behind(tmp_path):
    with (
        start_listener(tmp_path) as (store, peer),
        open_association("TEST", peer, [build_context(MRImageStorage)]) as association,
    ):
        for fragment in encode_store_fragments(association, bytes(2**22))[:-1]:
            association.dul.send_pdu(fragment)
        wait_until(lambda: any(path.stat().st_size for path in store.files.incoming.iterdir()))
        store.files.delete_abandoned_files()
        assert any(store.files.incoming.iterdir()), "a transfer in progress is not abandoned"
        association.abort()
        wait_until(lambda: not any(store.files.incoming.iterdir()))
        assert store.studies.list_studies() == []


@pytest.mark.parametrize("order", [(0, 1, 0), (1, 2, 3)], ids=["a command inside an object", "no command"])
def test_fragments_out_of_order_end_the_association(tmp_path, order):
    with (
        start_listener(tmp_path) as (_, peer),
        open_association("TEST", peer, [build_context(MRImageStorage)]) as association,
    ):
        fragments = encode_store_fragments(association, bytes(2**22))
        for index in order:
            association.dul.send_pdu(fragments[index])
        wait_until(lambda: association.is_aborted)
        send_echo("TEST", peer)


def test_an_object_that_cant_be_written_is_refused_and_the_next_is_taken(tmp_path):
    with start_listener(tmp_path) as (store, peer):
        errors = store_files("TEST", peer, write_small_series(create_visit(), tmp_path)[:2])
        store.files.incoming.rmdir()
        assert "0xa700" in str(next(errors))
        store.files.incoming.mkdir()
        assert list(errors) == [None]


def test_while_the_database_is_out_no_pixels_of_a_new_study_are_left_behind(tmp_path):
    with start_listener(tmp_path / "site") as (store, peer):
        store.database.execute_statement(text("ALTER TABLE instances RENAME TO away"))
        assert "0xa700" in next(send_files("TEST", peer, write_series(create_visit(), tmp_path)[:1]))
        wait_until(lambda: not any(store.files.root.rglob("*.dcm")), 10)


def test_a_small_file_that_inflates_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    image = dcmread(path := write_series(create_visit(), tmp_path)[0])
    image.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    image.save_as(path)
    assert read_instance(path)
    monkeypatch.setattr("gbm_cds.dicom.headers.MAX_INFLATED_BYTES", 1000)
    with pytest.raises(InvalidInputError):
        read_instance(path)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")  # pynetdicom's, on stopping
def test_over_tls_a_client_needs_the_certificate_and_a_silent_one_holds_up_nobody(tmp_path):
    tls = create_self_signed_tls(tmp_path, client_certificates={"dicom"})
    with (
        start_listener(tmp_path, tls.create_server_context("dicom")) as (_, peer),
        socket.create_connection((peer.host, peer.port)),
    ):
        assert not any(
            send_files("TEST", peer.model_copy(update={"tls": tls}), write_series(create_visit(), tmp_path)[:3])
        )
        for client_tls in (
            None,
            tls.model_copy(update={"certificate": None}),
            create_self_signed_tls(tmp_path / "other"),
        ):
            with pytest.raises(DeliveryError):
                send_echo("TEST", peer.model_copy(update={"tls": client_tls}))


@pytest.mark.parametrize("error", [MemoryError(), NameError(), OSError(5, "Input/output error")], ids=repr)
def test_a_fault_of_ours_is_never_reported_as_a_corrupt_object(tmp_path, monkeypatch, error):
    def raise_error(_):
        raise error

    monkeypatch.setattr("gbm_cds.dicom.headers._parse_acquisition", raise_error)
    with start_listener(tmp_path) as (_, peer):
        assert "0xa700" in next(send_files("TEST", peer, write_small_series(create_visit(), tmp_path)[:1]))
