"""pynetdicom application entities and associations, configured for large objects and unreliable peers."""

import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext

from gbm_cds.domain.errors import DeliveryRefusedError, PeerUnreachableError
from gbm_cds.network.peers import DicomPeer

MAX_PDU_BYTES = 4 * 1024 * 1024
CONNECT_TIMEOUT_SECONDS, RESPONSE_TIMEOUT_SECONDS, IDLE_TIMEOUT_SECONDS = 10, 120, 120

# The default handlers and identifier logs would put patients' names in the log.
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = False
_config.LOG_RESPONSE_IDENTIFIERS = False


def create_application_entity(ae_title: str) -> AE:
    ae = AE(ae_title)
    ae.maximum_pdu_size = MAX_PDU_BYTES
    ae.connection_timeout = ae.acse_timeout = CONNECT_TIMEOUT_SECONDS
    ae.dimse_timeout = RESPONSE_TIMEOUT_SECONDS
    ae.network_timeout = IDLE_TIMEOUT_SECONDS
    return ae


@contextmanager
def open_association(
    ae_title: str, peer: DicomPeer, contexts: Iterable[PresentationContext], **options: Any
) -> Iterator[Association]:
    options |= {"tls_args": (peer.tls.create_client_context(), peer.host)} if peer.tls else {}
    try:
        association = create_application_entity(ae_title).associate(
            peer.host, peer.port, list(contexts), peer.ae_title, MAX_PDU_BYTES, **options
        )
    except OSError as error:
        raise PeerUnreachableError(f"{peer} can't be reached: {error.strerror}") from error
    if association.is_rejected:
        raise PeerUnreachableError(f"{peer} rejected the association; register the AE title {ae_title} there")
    if not association.is_established:
        if association.rejected_contexts:
            raise DeliveryRefusedError(f"{peer} accepts none of the SOP classes asked for")
        raise PeerUnreachableError(f"{peer} doesn't answer")
    set_tcp_nodelay(association)
    association.bind(evt.EVT_CONN_CLOSE, _shorten_timeouts)
    try:
        yield association
    finally:
        association.release()


def _shorten_timeouts(event: Event) -> None:
    """Shorten the timeouts on a closed connection; pynetdicom would wait for the full DIMSE timeout on the next
    request.
    """
    event.assoc.dimse_timeout = event.assoc.acse_timeout = 0.1


def set_tcp_nodelay(association: Association) -> None:
    """Disable Nagle's algorithm, which delays each small DIMSE message by 40 ms."""
    if association.dul.socket and association.dul.socket.socket:
        association.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
