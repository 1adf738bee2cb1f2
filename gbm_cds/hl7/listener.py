"""The MLLP listener: long-lived connections, and an acknowledgement only for what is stored."""

import logging
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.hl7.acknowledgement import ReceiveStatus, build_acknowledgement
from gbm_cds.hl7.framing import FrameReader, FrameSizeError, frame_message
from gbm_cds.hl7.message import Hl7Message, parse_message, read_header_leniently
from gbm_cds.hl7.wire_rules import WireRules
from gbm_cds.network.peers import is_host_allowed, parse_address

log = logging.getLogger(__name__)


class MllpListener(socketserver.ThreadingTCPServer):
    """One thread for each connection, so that a sender's messages are stored in the order sent."""

    allow_reuse_address = True
    request_queue_size = 128
    daemon_threads = True

    def __init__(
        self,
        host: str,
        port: int,
        rules: WireRules,
        save_message: Callable[[bytes, Hl7Message], None],
        allowed_hosts: frozenset[str] = frozenset(),
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._rules, self._save_message, self._tls = rules, save_message, tls
        try:
            self._allowed = {parse_address(allowed) for allowed in allowed_hosts}
        except ValueError as error:
            raise InvalidInputError(f"HL7 senders are named by IP address, and {error}.") from error
        self._connections: set[socket.socket] = set()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self.serve_forever, args=(0.05,), name="hl7-listener", daemon=True)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), socketserver.BaseRequestHandler)
        self.port: int = self.server_address[1]

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Close every connection, and give a message that is being stored a moment to finish."""
        if self._thread.is_alive():
            self.shutdown()
        self.server_close()
        with self._changed:
            for connection in self._connections:
                with suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)  # beneath TLS, whose state is its thread's
            self._changed.wait_for(lambda: not self._connections, timeout=2)

    def is_sender_allowed(self, host: str) -> bool:
        return is_host_allowed(host, self._allowed)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, peer = super().get_request()
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, peer

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not self.is_sender_allowed(client_address[0]):
            log.warning("Refused an HL7 connection from %s, which is not a named sender.", client_address[0])
            return False
        with self._changed:
            if len(self._connections) >= self._rules.limits.connections:
                log.warning("Refused an HL7 connection from %s: too many are open.", client_address[0])
                return False
            self._connections.add(request)
        return True

    def close_request(self, request: Any) -> None:
        with self._changed:
            self._connections.discard(request)
            request.close()
            self._changed.notify_all()

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            self._serve_connection(request)
        except Exception as error:  # named by type alone, since its text could quote a message
            log.warning("Closed the HL7 connection from %s: %s.", client_address[0], type(error).__name__)

    def _serve_connection(self, connection: socket.socket) -> None:
        limits = self._rules.limits
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # a feed may be silent for days
        if isinstance(connection, ssl.SSLSocket):
            connection.settimeout(limits.message_seconds)
            connection.do_handshake()
        frame_reader = FrameReader(connection, limits.message_bytes)
        try:
            while (raw := frame_reader.read_message(limits.message_seconds, wait_for_start=True)) is not None:
                status, cause = self._store_message(raw)
                if (
                    not self._send_acknowledgement(connection, raw, status, cause)
                    and status is ReceiveStatus.NOT_STORED
                ):
                    return  # hanging up is the only way to tell a sender that takes no answers
        except FrameSizeError as error:
            cause = f"The message is longer than {limits.message_bytes} bytes."
            self._send_acknowledgement(connection, error.args[0], ReceiveStatus.MALFORMED, cause)
            # Closing with unread bytes would reset the connection before the sender reads the refusal.
            frame_reader.discard_frame(limits.message_seconds)
            raise

    def _store_message(self, raw: bytes) -> tuple[ReceiveStatus, str]:
        try:
            message = parse_message(raw, self._rules)
        except InvalidInputError as error:
            log.warning("Refused an HL7 message. %s", error)
            return ReceiveStatus.MALFORMED, str(error)
        try:
            self._save_message(raw, message)
        except Exception as error:
            log.error("An HL7 message could not be stored: %s.", type(error).__name__)
            return ReceiveStatus.NOT_STORED, "The message could not be stored; send it again."
        return ReceiveStatus.STORED, ""

    def _send_acknowledgement(self, connection: socket.socket, raw: bytes, status: ReceiveStatus, cause: str) -> bool:
        if response := build_acknowledgement(read_header_leniently(raw), status, cause):
            connection.settimeout(self._rules.limits.message_seconds)
            connection.sendall(frame_message(response))
        return bool(response)
