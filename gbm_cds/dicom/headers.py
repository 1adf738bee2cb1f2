"""Parse a DICOM file's header into an `Instance`, and reject a corrupt or truncated file."""

import hashlib
import io
import os
import re
import struct
import zlib
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from pydicom import Dataset
from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue
from pydicom.pixels.utils import get_expected_length
from pydicom.uid import DeflatedExplicitVRLittleEndian

from gbm_cds.dicom.files import PARSE_ERRORS, read_dicom_file
from gbm_cds.dicom.frames import get_frame_value
from gbm_cds.dicom.segment_headers import parse_frame_of_reference, parse_referenced_series, parse_segments
from gbm_cds.dicom.slide_headers import parse_annotation_groups, parse_slide_header
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.images import (
    INPUT_CLASSES,
    MR_CLASSES,
    SLIDE_CLASS,
    STRUCTURE_SET_CLASS,
    Acquisition,
    Instance,
    Plane,
    Study,
)
from gbm_cds.domain.patient import Patient

SEQUENCE_DELIMITER = b"\xfe\xff\xdd\xe0\0\0\0\0"
UNDEFINED_LENGTH = 0xFFFFFFFF
# Bytes allowed after the pixel data for padding and signatures (PS3.10 7.2).
TRAILER_BYTES = 65536
META_BYTES, MAX_BUFFERED_BYTES, MAX_INFLATED_BYTES = 4096, 2**20, 2**29
MAX_ELEMENT_BYTES = 2**24  # a larger element, such as private raw data, is read only if it is used
# The units of a relaxation or diffusion map, as Rescale Type or a Real World Value Mapping gives them.
QUANTITATIVE_UNIT = re.compile(r"m?s(ec)?|(milli)?seconds?|1?/m?s|hz|.*m2/s", re.IGNORECASE)


class NotDicomError(InvalidInputError):
    pass


def read_instance(path: Path, digest: str = "") -> Instance:
    """Read the header of the file at `path`. `digest` is the file's SHA-256, if it is already known."""
    # pydicom asks a file for its position at every element, and each time lets another thread take over.
    with io.BytesIO(path.read_bytes()) if path.stat().st_size <= MAX_BUFFERED_BYTES else path.open("rb") as file:
        try:
            _check_inflated_size(file)
            header = read_dicom_file(file, stop_before_pixels=True, defer_size=MAX_ELEMENT_BYTES)
            instance = _parse_instance(header)
            is_complete = instance.sop_class not in INPUT_CLASSES or _has_all_pixels(header, file)
        except InvalidDicomError as error:
            raise NotDicomError(f"{path} is not a DICOM file.") from error
        except PARSE_ERRORS as error:
            if isinstance(error, OSError) and error.errno:  # the disk failed, not the content
                raise
            raise InvalidInputError(
                f"{path} is damaged or cut short, so its header can't be read; export it again."
            ) from error
        if not is_complete:
            raise InvalidInputError(f"{path} is cut short, so some of its pixels are missing; export it again.")
        file.seek(0)
        digest = digest or hashlib.file_digest(file, "sha256").hexdigest()
    stored_path = str(path.absolute()) if instance.sop_class in INPUT_CLASSES else ""
    return instance.model_copy(update={"path": stored_path, "digest": digest})


def _check_inflated_size(file: BinaryIO) -> None:
    """pydicom inflates a deflated data set whole, and a small file can inflate to a thousand times its size."""
    deflated = DeflatedExplicitVRLittleEndian.encode() in file.read(META_BYTES)
    file.seek(0)
    if deflated:
        read_preamble(file, False)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
        if meta.TransferSyntaxUID.is_deflated:
            inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
            while block := file.read(2**14):
                if (size := size + len(inflater.decompress(block))) > MAX_INFLATED_BYTES:
                    raise ValueError("it inflates beyond the limit")
        file.seek(0)


def _has_all_pixels(header: Dataset, file: BinaryIO) -> bool:
    """Return whether the pixel data is complete. `file` must be positioned at the Pixel Data element."""
    syntax = header.file_meta.TransferSyntaxUID
    if header.get("Modality") == "ANN" or header.SOPClassUID == STRUCTURE_SET_CLASS:
        return True
    if syntax.is_deflated:  # inflating has already met any early end
        return True
    element = file.read(8 if syntax.is_implicit_VR else 12)
    start, size = file.tell(), file.seek(0, os.SEEK_END)
    if start >= size:
        return False
    (length,) = struct.unpack("<I" if syntax.is_little_endian else ">I", element[-4:])
    if length != UNDEFINED_LENGTH:
        return bool(get_expected_length(header) <= length <= size - start)
    file.seek(max(start, size - TRAILER_BYTES))
    return SEQUENCE_DELIMITER in file.read()


def parse_study(header: Dataset) -> Study:
    sex = _get_string(header, "PatientSex").upper()
    patient = Patient(
        id=_get_string(header, "PatientID"),
        issuer=_get_string(header, "IssuerOfPatientID"),
        name=_get_string(header, "PatientName"),
        birth_date=_get_date(header, "PatientBirthDate"),
        sex="female" if sex == "F" else "male" if sex == "M" else None,
    )
    return Study(
        uid=_get_string(header, "StudyInstanceUID"),
        patient=patient,
        day=_get_date(header, "StudyDate"),
        accession=_get_string(header, "AccessionNumber"),
        description=_get_string(header, "StudyDescription"),
    )


def _parse_instance(header: Dataset) -> Instance:
    uid, series_uid = header.SOPInstanceUID, header.SeriesInstanceUID
    if not (uid and series_uid and header.StudyInstanceUID):
        raise ValueError("empty UID")
    return Instance(
        uid=str(uid),
        sop_class=str(header.SOPClassUID),
        study=parse_study(header),
        series_uid=str(series_uid),
        modality=_get_string(header, "Modality"),
        body_part=_get_string(header, "BodyPartExamined"),
        series_number=int(header.get("SeriesNumber") or 0),
        series_description=_get_string(header, "SeriesDescription") or _get_string(header, "ProtocolName"),
        number=int(header.get("InstanceNumber") or 0),
        made_at=(_get_string(header, "ContentDate") + _get_string(header, "ContentTime"))
        or (_get_string(header, "StructureSetDate") + _get_string(header, "StructureSetTime")),
        image_type=_get_strings(header, "ImageType"),
        acquisition=_parse_acquisition(header) if header.SOPClassUID in MR_CLASSES else None,
        slide=parse_slide_header(header) if header.SOPClassUID == SLIDE_CLASS else None,
        segments=parse_annotation_groups(header) or parse_segments(header),
        referenced_series=parse_referenced_series(header),
        frame_of_reference=parse_frame_of_reference(header),
    )


def _parse_acquisition(header: Dataset) -> Acquisition:
    frame_count = len(header.get("PerFrameFunctionalGroupsSequence", ()))
    frames = range(1, frame_count + 1) if frame_count else [None]
    get_value = partial(get_frame_value, header, frames[0])
    agents = header.get("ContrastBolusAgentSequence") or [Dataset()]
    agent = _join_strings(get_value("", "ContrastBolusAgent")) or _get_string(agents[0], "CodeMeaning")
    unit_codes = get_value("RealWorldValueMappingSequence", "MeasurementUnitsCodeSequence") or [Dataset()]
    units = (_get_string(unit_codes[0], "CodeValue"), get_value("PixelValueTransformationSequence", "RescaleType"))
    return Acquisition(
        rows=header.Rows,
        columns=header.Columns,
        planes=tuple(plane for frame in frames if (plane := _parse_plane(header, frame))),
        repetition_ms=_parse_number(get_value("MRTimingAndRelatedParametersSequence", "RepetitionTime")),
        inversion_ms=_parse_number(get_value("", "InversionTime") or get_value("MRModifierSequence", "InversionTimes")),
        scanning_sequence=_split_strings(get_value("", "ScanningSequence")),
        contrast_agent=""
        if get_value("ContrastBolusUsageSequence", "ContrastBolusAgentAdministered") == "NO"
        else agent,
        number=int(header.get("AcquisitionNumber") or 0),
        is_weighted_image=header.get("SamplesPerPixel", 1) == 1
        and not any(QUANTITATIVE_UNIT.fullmatch(_join_strings(unit)) for unit in units),
    )


def _parse_plane(header: Dataset, frame: int | None) -> Plane | None:
    """Return None for a frame without patient-space geometry, or that is not a magnitude image."""
    position = get_frame_value(header, frame, "PlanePositionSequence", "ImagePositionPatient")
    orientation = get_frame_value(header, frame, "PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = get_frame_value(header, frame, "PixelMeasuresSequence", "PixelSpacing")
    component = get_frame_value(header, frame, "MRImageFrameTypeSequence", "ComplexImageComponent")
    if not (position and orientation and spacing) or component in ("PHASE", "REAL", "IMAGINARY"):
        return None
    return Plane(
        frame=frame,
        position=tuple(position),
        along_row=tuple(orientation[:3]),
        along_column=tuple(orientation[3:]),
        row_spacing_mm=spacing[0],
        column_spacing_mm=spacing[1],
        echo_ms=_parse_number(
            get_frame_value(header, frame, "MREchoSequence", "EffectiveEchoTime")
            or get_frame_value(header, frame, "", "EchoTime")
        ),
        frame_type=_split_strings(get_frame_value(header, frame, "MRImageFrameTypeSequence", "FrameType"))
        if "MIXED" in _get_strings(header, "ImageType")
        else (),
    )


def _split_strings(value: Any) -> tuple[str, ...]:
    parts = value if isinstance(value, MultiValue | tuple) else [value] if value else []
    return tuple(str(part).replace("\0", "").strip() for part in parts)


def _join_strings(value: Any) -> str:
    return "\\".join(_split_strings(value))


def _get_strings(header: Dataset, keyword: str) -> tuple[str, ...]:
    return _split_strings(header.get(keyword))


def _get_string(header: Dataset, keyword: str) -> str:
    return _join_strings(header.get(keyword))


def _parse_number(value: Any) -> float | None:
    return float(value[0] if isinstance(value, MultiValue | list) else value) if value else None


def _get_date(header: Dataset, keyword: str) -> date | None:
    try:
        return date.fromisoformat(re.sub(r"\D", "", _get_string(header, keyword)))
    except ValueError:
        return None
