"""MLLP: each message goes between 0B and 1C 0D."""

import socket
import time

START, END = b"\x0b", b"\x1c"


class FrameSizeError(Exception):
    """A frame exceeds limit_bytes. The argument is its first bytes, from which an ACK can be built."""


def frame_message(message: bytes) -> bytes:
    return START + message + END + b"\r"


class FrameReader:
    """The messages that arrive on one connection, however TCP cuts them up."""

    def __init__(self, connection: socket.socket, limit_bytes: int) -> None:
        self._connection = connection
        self._limit_bytes = limit_bytes
        self._buffer = bytearray()

    def read_message(self, timeout_seconds: float, *, wait_for_start: bool) -> bytes | None:
        """Return the next message, or None once the peer has closed.

        Raise TimeoutError unless it is complete within timeout_seconds, which count from its first byte if
        wait_for_start is set.
        """
        deadline = None if wait_for_start else time.monotonic() + timeout_seconds
        searched_bytes = 0
        while True:
            if not searched_bytes:
                start = self._buffer.find(START)
                del self._buffer[: start if start >= 0 else len(self._buffer)]
            end = self._buffer.find(END, searched_bytes)
            searched_bytes = len(self._buffer)
            if (end if end >= 0 else searched_bytes) - len(START) > self._limit_bytes:
                raise FrameSizeError(bytes(self._buffer[1:4096]))
            if end >= 0:
                # A sender that gave up on a message starts again without ending it. Text can hold 0B too.
                message = bytes(self._buffer[max(self._buffer.rfind(START + b"MSH", 0, end), 0) + 1 : end])
                del self._buffer[: end + 1]
                return message
            if searched_bytes and deadline is None:
                deadline = time.monotonic() + timeout_seconds
            if deadline is not None and deadline <= time.monotonic():
                raise TimeoutError
            self._connection.settimeout(None if deadline is None else max(deadline - time.monotonic(), 0.001))
            if not (received := self._connection.recv(2**16)):
                return None
            self._buffer += received

    def discard_frame(self, timeout_seconds: float) -> None:
        """Read and drop the rest of an oversized frame, until its end, the peer's close or `timeout_seconds`."""
        deadline, received = time.monotonic() + timeout_seconds, bytes(self._buffer[-(2**17) :])
        self._buffer.clear()
        while received and END + b"\r" not in received and (remaining_seconds := deadline - time.monotonic()) > 0:
            self._connection.settimeout(remaining_seconds)
            chunk = self._connection.recv(2**16)
            received = chunk and received[-1:] + chunk
