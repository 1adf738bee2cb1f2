"""Answering C-STORE on the thread that reads the socket.

pynetdicom would pass each message between two threads that poll, and spend as long on it as storing it takes. It still
negotiates the association, frames its PDUs and serves every other message.
"""

import logging
import queue
import select
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.pdu_primitives import P_DATA

from gbm_cds.dicom.commitment import COMMITMENT_CLASS
from gbm_cds.dicom.incoming import IncomingObject
from gbm_cds.dicom.store_encoding import (
    MOVE_ORIGINATOR,
    SOP_CLASS,
    CommandSet,
    decode_store_request,
    encode_file_meta,
    encode_store_response,
)
from gbm_cds.domain.errors import format_redacted_traceback

log = logging.getLogger(__name__)

COMMAND, LAST = 1, 2  # the bits of a fragment's first byte (PS3.8 E.2)
MAX_MESSAGE_BYTES = 2**20  # of a message that isn't an object, which is held in memory
MAX_COMMITMENT_BYTES = 2**23  # about 70,000 references
LINGER_SECONDS = 0.01


class DimseProtocolError(Exception):
    """A peer violated the protocol or a size limit."""


class StoreServiceProvider(DIMSEServiceProvider):
    """`store_object` returns the C-STORE status for a complete object, given whether a C-MOVE caused it."""

    def __init__(
        self,
        association: Association,
        directory: Path,
        max_object_bytes: float,
        store_object: Callable[[IncomingObject, bool], int],
    ) -> None:
        super().__init__(association)
        self._directory, self._max_object_bytes, self._store_object = directory, max_object_bytes, store_object
        self._connection: Any = association.dul.socket
        self._syntaxes: dict[int | None, str] = {}
        self._command, self._message_bytes, self._pdu_count = b"", 0, 0
        self._pending: tuple[CommandSet, IncomingObject] | None = None
        association.bind(evt.EVT_CONN_CLOSE, lambda _: self._discard_object())

    def receive_primitive(self, primitive: P_DATA) -> None:
        self._pdu_count += 1
        try:
            for context, fragment in primitive.presentation_data_value_list:
                self._receive_fragment(context, fragment)
        except Exception as error:  # pynetdicom's decoder raises any type on a malformed message
            cause = error if isinstance(error, DimseProtocolError) else format_redacted_traceback(error)
            log.warning("Aborted the association with %s: %s", self.assoc.remote["address"], cause)
            self._discard_object()
            self.dul.event_queue.put("Evt19")  # an invalid PDU, which aborts the association (PS3.8 9.2)
            return
        # pynetdicom would sleep through the start of the next PDU.
        if self._syntaxes and not self._connection.ready and self._connection.socket:
            select.select([self._connection.socket], [], [], LINGER_SECONDS)

    def get_msg(self, block: bool = False) -> Any:
        if not block:  # asked a thousand times a second, by a thread that has next to nothing to do
            try:
                return self.msg_queue.get(timeout=LINGER_SECONDS)
            except queue.Empty:
                return None, None
        while True:  # a C-GET isn't overdue while its objects keep coming
            pdu_count, message = self._pdu_count, super().get_msg(block)
            if message[1] or pdu_count == self._pdu_count:
                return message

    def _receive_fragment(self, context: int, fragment: bytes) -> None:
        if self._pending:
            self._write_fragment(context, fragment, *self._pending)
            return
        self._message_bytes += len(fragment)
        if self._message_bytes > MAX_MESSAGE_BYTES and self._message_bytes > self._get_max_message_bytes(context):
            raise DimseProtocolError(
                f"a message other than C-STORE exceeds {self._get_max_message_bytes(context)} bytes"
            )
        if not fragment[0] & COMMAND:
            self._forward_fragment(context, fragment)
            return
        self._command += fragment[1:]
        if fragment[0] & LAST:
            command, self._command = self._command, b""
            if request := decode_store_request(command):
                self._begin_object(context, request)
            else:
                self._forward_fragment(context, bytes([COMMAND | LAST]) + command)

    def _get_max_message_bytes(self, context: int) -> int:
        sop_classes = {accepted.context_id: accepted.abstract_syntax for accepted in self.assoc.accepted_contexts}
        return MAX_COMMITMENT_BYTES if sop_classes.get(context) == COMMITMENT_CLASS else MAX_MESSAGE_BYTES

    def _forward_fragment(self, context: int, fragment: bytes) -> None:
        super().receive_primitive(_build_primitive(context, fragment))
        if not self.message:
            self._message_bytes = 0

    def _begin_object(self, context: int, request: CommandSet) -> None:
        if not self._syntaxes:
            self._syntaxes = {
                accepted.context_id: accepted.transfer_syntax[0] for accepted in self.assoc.accepted_contexts
            }
        sop_class = request[SOP_CLASS].rstrip(b"\0 ").decode("latin-1")
        self._pending, self._message_bytes = (request, IncomingObject(self._directory, sop_class)), 0
        self._pending[1].write_fragment(encode_file_meta(request, self._syntaxes[context]))

    def _write_fragment(self, context: int, fragment: bytes, request: CommandSet, incoming: IncomingObject) -> None:
        if fragment[0] & COMMAND:
            raise DimseProtocolError("a command came in the middle of an object")
        if incoming.size + len(fragment) > self._max_object_bytes:
            raise DimseProtocolError(f"an object exceeds largest_object_gb ({self._max_object_bytes / 1e9:g})")
        incoming.write_fragment(memoryview(fragment)[1:])
        if fragment[0] & LAST:
            response = encode_store_response(request, self._store_object(incoming, MOVE_ORIGINATOR in request))
            self._discard_object()
            max_fragment_bytes = (self.maximum_pdu_size or MAX_MESSAGE_BYTES) - 6
            for start in range(0, len(response), max_fragment_bytes):
                flags = COMMAND | LAST * (start + max_fragment_bytes >= len(response))
                primitive = _build_primitive(context, bytes([flags]) + response[start : start + max_fragment_bytes])
                self._connection.send(P_DATA_TF(primitive).encode())

    def _discard_object(self) -> None:
        if self._pending:
            self._pending[1].delete_file()
            self._pending = None


def _build_primitive(context: int, fragment: bytes) -> P_DATA:
    primitive = P_DATA()
    primitive.presentation_data_value_list.append((context, fragment))
    return primitive
