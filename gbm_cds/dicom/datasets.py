"""Building DICOM data sets by keyword."""

from typing import Any

from pydicom import Dataset
from pydicom.sr.coding import Code


def create_dataset(**values: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def create_code_sequence(code: Code) -> list[Dataset]:
    """The value of a code sequence."""
    return [
        create_dataset(CodeValue=code.value, CodingSchemeDesignator=code.scheme_designator, CodeMeaning=code.meaning)
    ]
