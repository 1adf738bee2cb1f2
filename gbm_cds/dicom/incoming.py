"""A partially received object, written to a DICOM file and hashed fragment by fragment."""

import fcntl
import hashlib
import os
import secrets
from io import FileIO
from pathlib import Path

from gbm_cds.dicom.object_identity import read_media_class
from gbm_cds.domain.images import INPUT_CLASSES

BLOCK_BYTES = 2**21


class IncomingObject:
    """A write error is deferred to `finish_file`, because the response can only follow the last fragment.

    `sop_class` defaults to the one in the File Meta Information. An object of a class that no analysis reads is never
    written: only its `first_block` is retained, in memory. The file is locked until `delete_file`, which distinguishes
    it from one that a crash left behind.
    """

    def __init__(self, directory: Path, sop_class: str = "") -> None:
        self.path, self.size = directory / f"{secrets.token_hex(16)}.dcm", 0
        self.sop_class, self._first_block = sop_class, b""
        self._buffer, self._digest = bytearray(), hashlib.sha256()
        self._file: FileIO | None = None
        self._write_error: OSError | None = None

    @property
    def first_block(self) -> bytes:
        return self._first_block or bytes(self._buffer)

    @property
    def is_input(self) -> bool:
        return not self.sop_class or self.sop_class in INPUT_CLASSES

    def write_fragment(self, fragment: bytes | memoryview) -> None:
        self.size += len(fragment)
        self._buffer += fragment
        if len(self._buffer) >= BLOCK_BYTES:
            self._write_block(has_more=True)

    def finish_file(self) -> str:
        """Flush the buffer and return the object's SHA-256."""
        self._write_block(has_more=False)
        if self._write_error:
            raise self._write_error
        return self._digest.hexdigest()

    def delete_file(self) -> None:
        """Release the file, and delete it unless it has been moved into the store."""
        if self._file:
            self.path.unlink(missing_ok=True)
            self._file.close()

    def _write_block(self, has_more: bool) -> None:
        block, self._buffer = self._buffer, bytearray()
        self._digest.update(block)
        if not self._first_block:
            self._first_block = bytes(block)
            self.sop_class = self.sop_class or read_media_class(self._first_block)
        if self._write_error or not self.is_input:
            return
        try:
            if not self._file:
                self._file = FileIO(self.path, "x")
                fcntl.flock(self._file, fcntl.LOCK_EX)
            remaining = memoryview(block)
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
            if has_more:  # starts writeback, which shortens the final fsync
                os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        except OSError as error:
            self._write_error = error
