"""The storage SCP's server: admitted hosts and supported presentation contexts."""

import logging
import socket
import ssl
import threading
from functools import partial
from ipaddress import ip_address
from typing import Any

from pydicom.uid import UID
from pynetdicom import build_context, evt
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from gbm_cds.dicom.association import IDLE_TIMEOUT_SECONDS, MAX_PDU_BYTES, create_application_entity, set_tcp_nodelay
from gbm_cds.dicom.commitment import COMMITMENT_CLASS, CommitmentService
from gbm_cds.dicom.receiver import InstanceReceiver, list_decodable_syntaxes
from gbm_cds.domain.images import INPUT_CLASSES
from gbm_cds.network.peers import is_host_allowed

log = logging.getLogger(__name__)

MAX_ASSOCIATIONS = 32


class DicomListener:
    def __init__(
        self,
        ae_title: str,
        host: str,
        port: int,
        receiver: InstanceReceiver,
        allowed_hosts: frozenset[str],
        tls: ssl.SSLContext | None = None,
        commitment: CommitmentService | None = None,
    ) -> None:
        self._allowed_addresses = set(map(ip_address, allowed_hosts))
        self._ae = create_application_entity(ae_title)
        self._ae.maximum_associations = MAX_ASSOCIATIONS
        self._ae.add_supported_context(Verification)
        for sop_class in INPUT_CLASSES:
            self._ae.add_supported_context(sop_class, list(list_decodable_syntaxes(sop_class)))
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, _configure_connection, [receiver]),
            (evt.EVT_REQUESTED, _support_unused_classes),
        ]
        if commitment:
            self._ae.add_supported_context(COMMITMENT_CLASS, scu_role=True, scp_role=True)
            handlers += [
                (evt.EVT_N_ACTION, commitment.handle_action),
                (evt.EVT_N_EVENT_REPORT, commitment.handle_report),
            ]
        server: Any = self._ae.make_server(
            (host, port), ssl_context=tls, evt_handlers=handlers, server_class=ThreadedAssociationServer
        )
        server.verify_request = self._verify_request
        self._ae._servers.append(server)  # as `start_server` does, which would let anyone in meanwhile
        threading.Thread(target=server.serve_forever, args=(0.1,), name="dicom-listener", daemon=True).start()
        self.port: int = server.server_address[1]

    def _verify_request(self, _: object, client: tuple[str, int]) -> bool:
        """Return whether to accept a connection from `client`, before any byte is read."""
        if not is_host_allowed(client[0], self._allowed_addresses):
            log.warning("Refused a DICOM connection from %s, which is not in allowed_hosts", client[0])
            return False
        return len(self._ae.active_associations) < 2 * MAX_ASSOCIATIONS  # those in between get a proper rejection

    def stop(self) -> None:
        self._ae.shutdown()


def _configure_connection(event: Event, receiver: InstanceReceiver) -> None:
    """Set a read timeout and a PDU length limit; pynetdicom applies neither to a partially received PDU."""
    set_tcp_nodelay(event.assoc)
    receiver.attach_association(event.assoc)
    connection: Any = event.assoc.dul.socket
    connection.socket.settimeout(IDLE_TIMEOUT_SECONDS)
    connection.recv = partial(_read_pdu, connection.socket)


def _support_unused_classes(event: Event) -> None:
    """Support every other storage class that the peer proposes, in any transfer syntax, since its content is dropped.

    Rejecting one would fail the job of a PACS that forwards whole studies.
    """
    contexts: dict[UID, PresentationContext] = {}
    for proposed in event.assoc.requestor.requested_contexts:
        sop_class = proposed.abstract_syntax
        if sop_class and sop_class not in INPUT_CLASSES and _may_be_storage_class(sop_class):
            context = contexts.setdefault(sop_class, build_context(sop_class, [*proposed.transfer_syntax]))
            for syntax in proposed.transfer_syntax:
                context.add_transfer_syntax(syntax)
    event.assoc.acceptor.supported_contexts = [*event.assoc.acceptor.supported_contexts, *contexts.values()]


def _may_be_storage_class(sop_class: UID) -> bool:
    """A UID that pydicom's dictionary lacks is private, or newer than the dictionary."""
    return not sop_class.type or ("Storage" in sop_class.keyword and "Commitment" not in sop_class.keyword)


def _read_pdu(connection: socket.socket, length: int) -> bytearray:
    if length > 2 * MAX_PDU_BYTES:
        raise OSError(f"PDU length {length} exceeds the negotiated {MAX_PDU_BYTES} bytes")
    content, received_bytes = bytearray(length), 0
    while received_bytes < length and (chunk_bytes := connection.recv_into(memoryview(content)[received_bytes:])):
        received_bytes += chunk_bytes
    return content if received_bytes == length else content[:received_bytes]
