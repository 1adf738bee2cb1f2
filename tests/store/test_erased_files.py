import threading
from contextlib import suppress
from itertools import count

from gbm_cds.dicom.headers import read_instance
from gbm_cds.store.store import Store
from tests.support.dicom_listener import write_small_series
from tests.support.scans import create_visit
from tests.support.service import wait_until


def test_erasure_leaves_nothing_of_a_crashed_transfer_or_of_a_job_that_is_still_writing(tmp_path):
    visit, store, stopped = create_visit(), Store(tmp_path / "site"), threading.Event()
    stored_path, crashed_path, resent_path = write_small_series(visit, tmp_path)
    store.images.save_instance(read_instance(stored_path))
    crashed_path.rename(store.files.incoming / "crashed.dcm")
    directory, attempts = store.files.get_result_directory(visit.study_uid), count()

    def write_results():
        while not stopped.is_set():
            with suppress(OSError):
                path = directory / str(next(attempts) % 20) / "result"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(visit.patient.id)

    writer = threading.Thread(target=write_results)
    writer.start()
    try:
        wait_until(lambda: next(attempts) > 100)
        store.studies.delete_study(visit.study_uid)
        attempt_count = next(attempts)
        wait_until(lambda: next(attempts) > attempt_count + 100)
    finally:
        stopped.set()
        writer.join()
    store.database.truncate_wal()
    files = [path for path in store.files.root.rglob("*") if path.is_file()]
    assert [path for path in files if visit.patient.id.encode() in path.read_bytes()] == []

    store.images.save_instance(read_instance(resent_path))
    assert len(store.images.list_instances(visit.study_uid)) == 1 and not store.files.is_erased(visit.study_uid)
