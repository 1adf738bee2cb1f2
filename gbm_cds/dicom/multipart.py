"""Receive the objects of a multipart/related body (PS3.18 8.6.1.2) as a stream, one block in memory at a time."""

from dataclasses import dataclass
from email.message import EmailMessage

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError

from gbm_cds.dicom.incoming import IncomingObject
from gbm_cds.dicom.object_identity import read_identity
from gbm_cds.dicom.receiver import InstanceReceiver
from gbm_cds.domain.errors import InvalidInputError

DICOM_MEDIA_TYPE = "application/dicom"
PROCESSING_FAILURE = 0x0110


class ObjectSizeError(InvalidInputError):
    """A part exceeds `largest_object_gb`."""


@dataclass(frozen=True)
class StoreOutcome:
    sop_class: str
    uid: str
    status: int  # as in a C-STORE response


class MultipartReceiver:
    """Stores each part as soon as it ends. With `study_uid`, an object of another study is refused.

    The constructor raises InvalidInputError if `content_type` is not that of DICOM files.
    """

    def __init__(self, receiver: InstanceReceiver, content_type: str, is_requested: bool, study_uid: str = "") -> None:
        self.outcomes: list[StoreOutcome] = []
        self._receiver, self._is_requested, self._study_uid = receiver, is_requested, study_uid
        self._incoming: IncomingObject | None = None
        self._is_complete = False
        header = EmailMessage()
        header["Content-Type"] = content_type.replace(f"type={DICOM_MEDIA_TYPE}", f'type="{DICOM_MEDIA_TYPE}"')
        part_type, boundary = header.get_param("type", DICOM_MEDIA_TYPE), header.get_boundary()
        if header.get_content_type() != "multipart/related" or part_type != DICOM_MEDIA_TYPE or not boundary:
            raise InvalidInputError(
                f'Content-Type must be multipart/related with type="{DICOM_MEDIA_TYPE}" and a boundary'
            )
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_part_begin": self._begin_part,
                    "on_part_data": self._write_part,
                    "on_part_end": self._end_part,
                    "on_end": self._end_body,
                },
            )
        except (FormParserError, UnicodeError) as error:
            raise InvalidInputError("the boundary in Content-Type is invalid") from error

    def write_chunk(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise InvalidInputError("the multipart body is malformed") from error

    def require_complete_body(self) -> None:
        if not self._is_complete:
            raise InvalidInputError("the multipart body ends before its closing boundary")

    def close(self) -> None:
        self._receiver.end_transfer(self)
        if self._incoming:
            self._incoming.delete_file()

    def _begin_part(self) -> None:
        self._incoming = IncomingObject(self._receiver.directory)

    def _write_part(self, data: bytes, start: int, end: int) -> None:
        assert self._incoming
        if self._incoming.size + end - start > self._receiver.max_object_bytes:
            raise ObjectSizeError(f"an object exceeds largest_object_gb ({self._receiver.max_object_bytes / 1e9:g})")
        self._incoming.write_fragment(memoryview(data)[start:end])

    def _end_part(self) -> None:
        assert self._incoming
        identity = read_identity(self._incoming.first_block)
        if self._study_uid and not (identity and identity.study.uid == self._study_uid):
            status = PROCESSING_FAILURE
        else:
            status = self._receiver.store_object(self._incoming, self, self._is_requested)
        self._incoming.delete_file()
        self.outcomes.append(StoreOutcome(self._incoming.sop_class, identity.uid if identity else "", status))

    def _end_body(self) -> None:
        self._is_complete = True
