"""Classify the input files of `gbm-cds analyse` by format."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gbm_cds.dicom.headers import NotDicomError, read_instance
from gbm_cds.domain.codes import derive_instance_uid
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.images import Instance
from gbm_cds.domain.progress import ProgressTracker
from gbm_cds.hl7.batch_files import split_messages
from gbm_cds.hl7.message import parse_message
from gbm_cds.mri.io.nifti_names import is_nifti
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.slide.io.files import IMAGE_SUFFIXES, is_slide_file

# After a byte-order mark, MLLP's start block or blank lines. The zeros are those of UTF-16.
HL7_START = re.compile(rb"[\s\x00\x0b\xef\xbb\xbf\xfe\xff]*(M\0?S\0?H|[FB]\0?H\0?S)\0?[^\w\s]")


@dataclass
class BatchInputs:
    studies: dict[str, dict[str, Instance]] = field(default_factory=lambda: defaultdict(dict))
    messages: list[bytes] = field(default_factory=list)
    nifti: list[Path] = field(default_factory=list)
    slide_files: list[Path] = field(default_factory=list)


def read_inputs(
    paths: Sequence[Path], rules: Hl7Rules, track: ProgressTracker, skip: Path | None = None
) -> BatchInputs:
    """Read `paths`. Inside a directory, plain images, unrecognised files and the directory `skip` are ignored."""
    if absent := [path for path in paths if not path.exists()]:
        raise InvalidInputError(f"{absent[0]} doesn't exist.")
    inputs = BatchInputs()
    files = [file for path in paths for file in (_list_files(path, skip) if path.is_dir() else [path])]
    for file in track(files, "Reading files"):
        if file.suffix.lower() in IMAGE_SUFFIXES and file in paths:
            inputs.slide_files.append(file)
        elif not _classify_file(file, inputs, rules) and (file in paths or file.suffix.lower() in (".dcm", ".hl7")):
            raise InvalidInputError(f"{file} is not DICOM, NIfTI, a slide or HL7.")
    if not (inputs.studies or inputs.messages or inputs.nifti or inputs.slide_files):
        raise InvalidInputError(f"There is no DICOM, NIfTI, slide or HL7 file in {', '.join(map(str, paths))}.")
    return inputs


def _list_files(directory: Path, skip: Path | None) -> list[Path]:
    files = (file for file in sorted(directory.rglob("*")) if file.is_file())
    inner = skip.resolve() if skip and directory.resolve() in skip.resolve().parents else None
    return [
        file
        for file in files
        if not file.name.startswith(".") and file.name.upper() != "DICOMDIR"
        if not (inner and inner in file.resolve().parents)
    ]


def _classify_file(file: Path, inputs: BatchInputs, rules: Hl7Rules) -> bool:
    if is_nifti(file):
        inputs.nifti.append(file)
        return True
    try:
        instance = read_instance(file)
    except NotDicomError:
        return _classify_non_dicom_file(file, inputs, rules)
    if instance.uid != derive_instance_uid(instance.series_uid, instance.number):
        inputs.studies[instance.study.uid][instance.uid] = instance
    return True


def _classify_non_dicom_file(file: Path, inputs: BatchInputs, rules: Hl7Rules) -> bool:
    with file.open("rb") as content:
        is_hl7 = HL7_START.match(content.read(256))
    if is_hl7:
        for number, message in enumerate(split_messages(file.read_bytes()), 1):
            try:
                parse_message(message, rules)
            except InvalidInputError as error:
                raise InvalidInputError(f"{file}, message {number}: {error}") from error
            inputs.messages.append(message)
    elif is_slide_file(file):
        inputs.slide_files.append(file)
    return bool(is_hl7) or file in inputs.slide_files
