"""Ask archives to commit to storing our results, and process their reports."""

import logging
from dataclasses import dataclass
from functools import partial

from pydicom.filereader import read_file_meta_info
from pydicom.uid import generate_uid

from gbm_cds.config.settings import Settings
from gbm_cds.dicom.commitment import CommitmentReport, request_commitment
from gbm_cds.domain.errors import DeliveryError
from gbm_cds.network.peers import DicomPeer
from gbm_cds.store.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ResultObject:
    file: str
    uid: str
    sop_class: str


def request_due_commitments(settings: Settings, store: Store) -> None:
    for name, peer in settings.committing_archives.items():
        for study_uid in store.commitments.list_due_studies(name):
            try:
                _request_study_commitment(settings.ae_title, name, peer, study_uid, store)
            except DeliveryError as error:
                log.warning("Storage commitment failed, and will be requested again: %s", error)
                store.events.add_event(study_uid, f"Storage commitment failed, and will be requested again: {error}")
                break


def save_commitment_report(store: Store, report: CommitmentReport) -> None:
    """Ignore a report whose transaction is unknown, or was superseded by a later request."""
    if request := store.commitments.find_request(report.transaction_uid):
        objects = _list_delivered_objects(store, request.study_uid, request.destination)
        store.commitments.save_outcome(
            request, [item.file for item in objects if item.uid not in report.committed_uids]
        )


def _request_study_commitment(ae_title: str, name: str, peer: DicomPeer, study_uid: str, store: Store) -> None:
    if not (latest := store.reports.get_latest_report(study_uid)):
        return
    transaction_uid = str(generate_uid(prefix=None))
    store.commitments.save_request(study_uid, name, latest.report.number, transaction_uid)
    if references := {item.uid: item.sop_class for item in _list_delivered_objects(store, study_uid, name)}:
        request_commitment(ae_title, peer, transaction_uid, references, partial(save_commitment_report, store))
    else:
        save_commitment_report(store, CommitmentReport(transaction_uid, frozenset()))


def _list_delivered_objects(store: Store, study_uid: str, destination: str) -> list[ResultObject]:
    """Return the objects of the study's latest report that `destination` has acknowledged."""
    latest, directory = store.reports.get_latest_report(study_uid), store.files.get_result_directory(study_uid)
    files = set(store.commitments.list_delivered_files(study_uid, destination)) & set(latest.files if latest else ())
    metas = {file: read_file_meta_info(directory / file) for file in sorted(files)}
    return [
        ResultObject(file, str(meta.MediaStorageSOPInstanceUID), str(meta.MediaStorageSOPClassUID))
        for file, meta in metas.items()
    ]
