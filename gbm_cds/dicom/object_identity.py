"""Identify an object from its first bytes, in bounded memory, whatever its class and size."""

import zlib
from io import BytesIO

from pydicom import Dataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.uid import UID

from gbm_cds.dicom.files import PARSE_ERRORS
from gbm_cds.dicom.headers import parse_study
from gbm_cds.domain.images import Instance

LAST_IDENTITY_TAG = 0x00200013  # Instance Number
MAX_INFLATED_BYTES = 2**21


def read_media_class(first_block: bytes) -> str:
    """Return the Media Storage SOP Class UID, or an empty string if it cannot be read."""
    try:
        return str(_read_file_meta(BytesIO(first_block)).get("MediaStorageSOPClassUID") or "")
    except PARSE_ERRORS:
        return ""


def read_identity(first_block: bytes) -> Instance | None:
    """Return the object's UIDs, patient and routing attributes, or None if `first_block` lacks a UID."""
    file = BytesIO(first_block)
    try:
        syntax = UID(_read_file_meta(file).get("TransferSyntaxUID") or "")
        if syntax.is_deflated:
            file = BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), MAX_INFLATED_BYTES))
        header = read_dataset(
            file, syntax.is_implicit_VR, syntax.is_little_endian, stop_when=lambda tag, *_: tag > LAST_IDENTITY_TAG
        )
        instance = Instance(
            uid=_get_text(header, "SOPInstanceUID"),
            sop_class=_get_text(header, "SOPClassUID"),
            study=parse_study(header),
            series_uid=_get_text(header, "SeriesInstanceUID"),
            modality=_get_text(header, "Modality"),
            body_part=_get_text(header, "BodyPartExamined"),
            series_description=_get_text(header, "SeriesDescription"),
            number=int(header.get("InstanceNumber") or 0),
        )
    except PARSE_ERRORS:
        return None
    return instance if instance.uid and instance.series_uid and instance.study.uid else None


def _read_file_meta(file: BytesIO) -> Dataset:
    read_preamble(file, False)
    return read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)


def _get_text(header: Dataset, keyword: str) -> str:
    return str(header.get(keyword) or "").replace("\0", "").strip()
