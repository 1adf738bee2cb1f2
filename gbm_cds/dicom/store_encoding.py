"""Encode and decode C-STORE command sets directly; building pydicom data sets takes longer than storing a slice."""

import struct
from io import BytesIO

from pydicom.filereader import data_element_generator
from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID

CommandSet = dict[int, bytes]  # by tag

# PS3.7 E.1
SOP_CLASS, SOP_INSTANCE, COMMAND_FIELD, STATUS = 0x0002, 0x1000, 0x0100, 0x0900
MESSAGE_ID, RESPONDED_MESSAGE_ID, DATA_SET_TYPE = 0x0110, 0x0120, 0x0800
MOVE_ORIGINATOR = 0x1030
STORE_REQUEST, STORE_RESPONSE, NO_DATA_SET = (struct.pack("<H", value) for value in (0x0001, 0x8001, 0x0101))


def decode_store_request(command_set: bytes) -> CommandSet | None:
    """None for any other command, or a malformed one."""
    command = {int(raw.tag): raw.value or b"" for raw in data_element_generator(BytesIO(command_set), True, True)}
    is_complete = all(command.get(tag) for tag in (SOP_CLASS, SOP_INSTANCE, MESSAGE_ID, DATA_SET_TYPE))
    return (
        command
        if is_complete and command.get(COMMAND_FIELD) == STORE_REQUEST and command[DATA_SET_TYPE] != NO_DATA_SET
        else None
    )


def encode_store_response(request: CommandSet, status: int) -> bytes:
    """PS3.7 9.3.1.2"""

    def encode_element(tag: int, value: bytes) -> bytes:
        return struct.pack("<HHI", 0, tag, len(value)) + value

    values = {
        SOP_CLASS: _pad_uid(request[SOP_CLASS]),
        COMMAND_FIELD: STORE_RESPONSE,
        RESPONDED_MESSAGE_ID: request[MESSAGE_ID],
        DATA_SET_TYPE: NO_DATA_SET,
        STATUS: struct.pack("<H", status),
        SOP_INSTANCE: _pad_uid(request[SOP_INSTANCE]),
    }
    body = b"".join(encode_element(*entry) for entry in values.items())
    return encode_element(0, struct.pack("<I", len(body))) + body


def encode_file_meta(request: CommandSet, syntax: str) -> bytes:
    """What comes before the data set in a file (PS3.10 7.1)."""
    uids = {
        0x02: request[SOP_CLASS],
        0x03: request[SOP_INSTANCE],
        0x10: syntax.encode(),
        0x12: PYNETDICOM_IMPLEMENTATION_UID.encode(),
    }
    body = struct.pack("<HH2sxxI2s", 2, 1, b"OB", 2, b"\0\1")
    body += b"".join(
        struct.pack("<HH2sH", 2, tag, b"UI", len(_pad_uid(uid))) + _pad_uid(uid) for tag, uid in uids.items()
    )
    return struct.pack("<128x4sHH2sHI", b"DICM", 2, 0, b"UL", 4, len(body)) + body


def _pad_uid(uid: bytes) -> bytes:
    return uid + b"\0" * (len(uid) % 2)
