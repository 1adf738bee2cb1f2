"""Storage Commitment Push Model (PS3.4 J), as provider and as user."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pydicom import Dataset
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.events import Event

from gbm_cds.dicom.association import open_association
from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.domain.errors import DeliveryError
from gbm_cds.domain.images import INPUT_CLASSES
from gbm_cds.network.peers import DicomPeer

log = logging.getLogger(__name__)

COMMITMENT_CLASS, COMMITMENT_INSTANCE = "1.2.840.10008.1.20.1", "1.2.840.10008.1.20.1.1"
REQUEST_ACTION, ALL_COMMITTED_EVENT, FAILURES_EXIST_EVENT = 1, 1, 2
# Statuses (PS3.7 C) and failure reasons (PS3.3 C.14.1.1).
SUCCESS, INVALID_ARGUMENT_VALUE, NO_SUCH_ACTION, RESOURCE_LIMITATION = 0x0000, 0x0115, 0x0123, 0x0213
NO_SUCH_INSTANCE, CLASS_INSTANCE_CONFLICT, CLASS_NOT_SUPPORTED = 0x0112, 0x0119, 0x0122
# Before each attempt to send a report. The first lets the N-ACTION response out, and the requester release.
REPORT_DELAYS_SECONDS = (1, 5, 30, 120)
MAX_PENDING_REPORTS = 256
REPORT_WAIT_SECONDS = 1  # for a report on the association of the request

ClassByUid = Mapping[str, str]  # SOP Class UID by SOP Instance UID


@dataclass(frozen=True)
class CommitmentReport:
    transaction_uid: str
    committed_uids: frozenset[str]


class CommitmentService:
    """The listener's handlers: requests to us as provider, and reports to us as user.

    `find_stored` returns those of the given instances whose files are in the store. Our report goes on a new
    association if the calling AE title is among `requesters`, and else on the requester's own.
    """

    def __init__(
        self,
        ae_title: str,
        requesters: Sequence[DicomPeer],
        find_stored: Callable[[Sequence[str]], ClassByUid],
        save_report: Callable[[CommitmentReport], None],
    ) -> None:
        self._ae_title, self._requesters = ae_title, requesters
        self._find_stored, self._save_report = find_stored, save_report
        self._report_slots, self._stopped = threading.Semaphore(MAX_PENDING_REPORTS), threading.Event()

    def handle_report(self, event: Event) -> tuple[int, None]:
        return _handle_report(event, self._save_report)

    def handle_action(self, event: Event) -> tuple[int, None]:
        if event.action_type != REQUEST_ACTION:
            return NO_SUCH_ACTION, None
        request = event.action_information
        references = _parse_references(request, "ReferencedSOPSequence")
        if not (request.get("TransactionUID") and references and all(references) and all(references.values())):
            return INVALID_ARGUMENT_VALUE, None
        report = _build_report(request.TransactionUID, references, self._find_stored(list(references)))
        if not self._report_slots.acquire(blocking=False):
            return RESOURCE_LIMITATION, None
        threading.Thread(target=self._deliver_report, args=(event.assoc, report), daemon=True).start()
        return SUCCESS, None

    def stop(self) -> None:
        self._stopped.set()

    def _deliver_report(self, association: Association, report: Dataset) -> None:
        caller = association.requestor
        peers = [peer for peer in self._requesters if peer.ae_title.strip() == caller.ae_title.strip()]
        peer = min(peers, key=lambda candidate: candidate.host != caller.address, default=None)
        try:
            for delay_seconds in REPORT_DELAYS_SECONDS if peer else REPORT_DELAYS_SECONDS[:1]:
                if self._stopped.wait(delay_seconds):
                    return
                if (peer and self._send_to_peer(peer, report)) or _send_report(association, report):
                    return
            remedy = f"check that {peer} is reachable" if peer else "add it to commitment.requesters"
            log.warning("A storage commitment report did not reach %r; %s", caller.ae_title, remedy)
        finally:
            self._report_slots.release()

    def _send_to_peer(self, peer: DicomPeer, report: Dataset) -> bool:
        contexts, roles = [build_context(COMMITMENT_CLASS)], [build_role(COMMITMENT_CLASS, scp_role=True)]
        try:
            with open_association(self._ae_title, peer, contexts, ext_neg=roles) as association:
                return _send_report(association, report)
        except DeliveryError:
            return False


def request_commitment(
    ae_title: str,
    peer: DicomPeer,
    transaction_uid: str,
    references: ClassByUid,
    save_report: Callable[[CommitmentReport], None],
) -> None:
    """Ask `peer` to commit to `references`. `save_report` is called if it reports on the same association."""
    reported = threading.Event()

    def handle_report(event: Event) -> tuple[int, None]:
        response = _handle_report(event, save_report)
        event.assoc.bind(evt.EVT_PDU_SENT, lambda _: reported.set())  # release only after the response has gone
        return response

    request = create_dataset(
        TransactionUID=transaction_uid, ReferencedSOPSequence=[_build_item(*entry) for entry in references.items()]
    )
    handlers = [(evt.EVT_N_EVENT_REPORT, handle_report)]
    with open_association(ae_title, peer, [build_context(COMMITMENT_CLASS)], evt_handlers=handlers) as association:
        try:
            response, _ = association.send_n_action(request, REQUEST_ACTION, COMMITMENT_CLASS, COMMITMENT_INSTANCE)
        except RuntimeError as error:
            raise DeliveryError(f"{peer} closed the association of a storage commitment request") from error
        if (status := response.get("Status")) != SUCCESS:
            outcome = "no response" if status is None else f"status {status:#06x}"
            raise DeliveryError(f"{peer} ended a storage commitment request with {outcome}")
        reported.wait(REPORT_WAIT_SECONDS)


def check_commitment_support(ae_title: str, peer: DicomPeer) -> None:
    """Raise DeliveryError unless `peer` accepts the SOP class."""
    with open_association(ae_title, peer, [build_context(COMMITMENT_CLASS)]):
        pass


def _handle_report(event: Event, save_report: Callable[[CommitmentReport], None]) -> tuple[int, None]:
    report = event.event_information
    if not report.get("TransactionUID"):
        return INVALID_ARGUMENT_VALUE, None
    committed, failed = (_parse_references(report, name) for name in ("ReferencedSOPSequence", "FailedSOPSequence"))
    save_report(CommitmentReport(str(report.TransactionUID), frozenset(committed.keys() - failed.keys())))
    return SUCCESS, None


def _send_report(association: Association, report: Dataset) -> bool:
    event_type = FAILURES_EXIST_EVENT if "FailedSOPSequence" in report else ALL_COMMITTED_EVENT
    try:
        response, _ = association.send_n_event_report(report, event_type, COMMITMENT_CLASS, COMMITMENT_INSTANCE)
    except RuntimeError:  # the association has ended
        return False
    return "Status" in response


def _build_report(transaction_uid: str, references: ClassByUid, stored: ClassByUid) -> Dataset:
    """The content of an unused class was dropped on receipt, so it is never committed."""
    committed_items, failed_items = [], []
    for uid, sop_class in references.items():
        item = _build_item(uid, sop_class)
        if stored.get(uid) == sop_class:
            committed_items.append(item)
            continue
        absence_reason = NO_SUCH_INSTANCE if sop_class in INPUT_CLASSES else CLASS_NOT_SUPPORTED
        item.FailureReason = CLASS_INSTANCE_CONFLICT if uid in stored else absence_reason
        failed_items.append(item)
    sequences = {"ReferencedSOPSequence": committed_items, "FailedSOPSequence": failed_items}
    return create_dataset(TransactionUID=transaction_uid, **{name: items for name, items in sequences.items() if items})


def _build_item(uid: str, sop_class: str) -> Dataset:
    return create_dataset(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=uid)


def _parse_references(dataset: Dataset, keyword: str) -> dict[str, str]:
    return {
        str(item.get("ReferencedSOPInstanceUID") or ""): str(item.get("ReferencedSOPClassUID") or "")
        for item in dataset.get(keyword) or ()
    }
