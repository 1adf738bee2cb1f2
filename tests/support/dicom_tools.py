"""Other toolkits' view of what we write."""

import subprocess

import SimpleITK as sitk

from tests.support.requirements import require_program


def find_validation_errors(path):
    checked = subprocess.run(
        [require_program("dciodvfy", "dicom3tools"), path], capture_output=True, text=True, errors="replace"
    )
    assert checked.stderr, "dciodvfy always names the kind of object"
    return [line for line in checked.stderr.splitlines() if "Error" in line or "Abort" in line]


def read_with_dcmqi(path, directory):
    directory.mkdir()
    command = [require_program("segimage2itkimage", "dcmqi"), "--inputDICOM", path, "--outputDirectory", directory]
    subprocess.run(command, check=True, capture_output=True)
    return sitk.ReadImage(directory / "1.nrrd")


def iter_content_items(document):
    for item in document.get("ContentSequence", ()):
        yield item
        yield from iter_content_items(item)


def get_sr_number(document, code_value):
    (item,) = (
        candidate
        for candidate in iter_content_items(document)
        if candidate.ConceptNameCodeSequence[0].get(
            "CodeValue", candidate.ConceptNameCodeSequence[0].get("LongCodeValue")
        )
        == code_value
    )
    return float(item.MeasuredValueSequence[0].NumericValue)


def get_sr_text(document):
    return "\n".join(item.TextValue for item in iter_content_items(document) if "TextValue" in item)
