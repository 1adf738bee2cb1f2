"""Send one message over MLLP, and verify its acknowledgement."""

import re
import socket
import ssl

from gbm_cds.domain.errors import DeliveryError, DeliveryRefusedError, PeerUnreachableError
from gbm_cds.hl7.framing import FrameReader, FrameSizeError, frame_message
from gbm_cds.hl7.message import Hl7Segment, find_segment, read_header_leniently

_MAX_RESPONSE_BYTES = 2**20


def open_connection(host: str, port: int, timeout_seconds: float, tls: ssl.SSLContext | None = None) -> socket.socket:
    try:
        connection = socket.create_connection((host, port), timeout_seconds)
        return tls.wrap_socket(connection, server_hostname=host) if tls else connection
    except OSError as error:
        raise PeerUnreachableError(
            f"{host}:{port} can't be reached: {error.strerror or type(error).__name__}."
        ) from error


def send_message(host: str, port: int, raw: bytes, timeout_seconds: float, tls: ssl.SSLContext | None = None) -> None:
    peer = f"{host}:{port}"
    try:
        with open_connection(host, port, timeout_seconds, tls) as connection:
            connection.sendall(frame_message(raw))
            response = FrameReader(connection, _MAX_RESPONSE_BYTES).read_message(timeout_seconds, wait_for_start=False)
    except TimeoutError as error:
        raise DeliveryError(f"{peer} did not answer within {timeout_seconds:g} s.") from error
    except OSError as error:
        raise DeliveryError(f"{peer} broke the connection: {error.strerror or type(error).__name__}.") from error
    except FrameSizeError:
        raise DeliveryError(f"{peer} answered with something too long to be an acknowledgement.") from None
    if response is None:
        raise DeliveryError(f"{peer} closed the connection without an acknowledgement.")
    delimiters = read_header_leniently(response).delimiters
    segments = [Hl7Segment(line, delimiters) for line in re.split(r"[\r\n]+", response.decode("latin-1"))]
    code = find_segment(segments, "MSA").get_text(1)
    if not re.fullmatch("[AC][AER]", code):
        raise DeliveryError(f"{peer} answered with something other than an acknowledgement.")
    if code[1] != "A":
        # Only codes are repeated: a receiver's own words often name the patient.
        error_code = find_segment(segments, "ERR").get_text(3)
        detail = f", error {error_code}" if re.fullmatch("[0-9]{3}", error_code) else ""
        raise DeliveryRefusedError(f"{peer} refused the message ({code}{detail}); its own log says why.")
    if find_segment(segments, "MSA").get_text(2) != read_header_leniently(raw).get_text(10):
        raise DeliveryError(f"{peer} acknowledged another message than the one sent.")
