"""What every result object shares: its study and series attributes, and the marks of machine output."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import highdicom
from pydicom import DataElement, Dataset
from pydicom.config import IGNORE
from pydicom.multival import MultiValue
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from gbm_cds import __version__
from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.dicom.files import read_dicom_file
from gbm_cds.domain.codes import DISCLAIMER, PRIVATE_SCHEME, PRODUCT, derive_instance_uid, derive_uid
from gbm_cds.domain.findings import ModelIdentity

# Type 2 attributes: present in every object, even if empty.
REQUIRED_KEYWORDS = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
COPIED_KEYWORDS = ("StudyInstanceUID", *REQUIRED_KEYWORDS, "IssuerOfPatientID", "StudyDescription")


def read_study_header(path: Path) -> Dataset:
    """The patient and study attributes of an object, as text, whatever its character set."""
    source, header = (
        read_dicom_file(path, specific_tags=list(COPIED_KEYWORDS)),
        create_dataset(**dict.fromkeys(REQUIRED_KEYWORDS, "")),
    )
    for element in source:
        if element.keyword in COPIED_KEYWORDS and element.value:
            parts = element.value if isinstance(element.value, MultiValue) else [element.value]
            header.add(DataElement(element.tag, element.VR, "\\".join(map(str, parts)), validation_mode=IGNORE))
    return header


def create_reference_dataset(study_uid: str, series_uid: str, sop_class: str, sop_instance: str) -> Dataset:
    """Return what highdicom reads of a referenced object, whose file may be deleted.

    The patient attributes are blank, since highdicom refuses values that real archives hold; `finalize_dataset`
    sets them.
    """
    uids = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid, "SOPInstanceUID": sop_instance}
    return create_dataset(**dict.fromkeys(REQUIRED_KEYWORDS, ""), **uids, SOPClassUID=sop_class)


@dataclass(frozen=True)
class OutputSeries:
    header: Dataset
    number: int
    description: str
    created_at: datetime
    models: Iterable[ModelIdentity] = ()
    uid: str = field(default_factory=lambda: str(generate_uid(prefix=None)))

    def get_constructor_arguments(self, instance_number: int = 1) -> dict[str, Any]:
        """For a highdicom constructor."""
        return {
            "series_instance_uid": self.uid,
            "series_number": self.number,
            "sop_instance_uid": derive_instance_uid(self.uid, instance_number),
            "instance_number": instance_number,
            "manufacturer": PRODUCT,
            "manufacturer_model_name": PRODUCT,
            "software_versions": __version__,
            "series_description": self.description[:64],
        }

    def finalize_dataset(self, dataset: Dataset) -> Dataset:
        dataset.SpecificCharacterSet = "ISO_IR 192"
        dataset.update(self.header)
        dataset.SeriesDate = dataset.ContentDate = f"{self.created_at:%Y%m%d}"
        dataset.SeriesTime = dataset.ContentTime = f"{self.created_at:%H%M%S}"
        dataset.ContentQualification = "RESEARCH"
        scheme = Dataset()
        scheme.CodingSchemeDesignator, scheme.CodingSchemeResponsibleOrganization = PRIVATE_SCHEME, PRODUCT
        dataset.CodingSchemeIdentificationSequence = [scheme]
        if equipment := [_build_equipment_item(model) for model in self.models]:
            dataset.ContributingEquipmentSequence = equipment
        return dataset


def _build_equipment_item(model: ModelIdentity) -> Dataset:
    item = highdicom.ContributingEquipment(
        PRODUCT,
        codes.DCM.ProcessingEquipment,
        manufacturer_model_name=model.name,
        software_versions=model.version,
        contribution_description=f"{DISCLAIMER} {model.performance}",
    )
    item.DeviceUID = derive_uid(model.checksum)
    return item
