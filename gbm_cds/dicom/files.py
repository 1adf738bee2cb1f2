"""Open a DICOM file, with or without the preamble and File Meta Information of PS3.10."""

import re
import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

# A bare data set starts with an early element of group 0002 or 0008, in either byte order.
BARE_DATASET_START = re.compile(rb"[\x02\x08]\x00[\x00-\x18]\x00|\x00\x08\x00[\x00-\x18]")
# What reading a malformed, truncated or incomplete data set raises.
PARSE_ERRORS = (
    *(InvalidDicomError, BytesLengthException, NotImplementedError, RecursionError, struct.error, zlib.error),
    *(ValueError, TypeError, AttributeError, LookupError, ArithmeticError, EOFError, OSError),
)


def read_dicom_file(source: Path | BinaryIO, **options: Any) -> Dataset:
    """Call `dcmread` with `options`. A bare data set gets the transfer syntax that it was parsed with."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return read_dicom_file(file, **options)
    is_bare = bool(BARE_DATASET_START.match(source.read(4)))
    source.seek(0)
    dataset = pydicom.dcmread(source, force=is_bare, **options)
    if is_bare and "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, is_little_endian = dataset.original_encoding
        explicit = ExplicitVRLittleEndian if is_little_endian else ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else explicit
    return dataset
