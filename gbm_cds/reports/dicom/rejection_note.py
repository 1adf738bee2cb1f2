"""The note by which an archive is asked to withdraw results (IHE Imaging Object Change Management)."""

from highdicom import ko
from pydicom import Dataset
from pydicom.sr.codedict import codes

from gbm_cds.reports.dicom.series import OutputSeries


def build_rejection_note(series: OutputSeries, objects: list[Dataset], reason: str) -> Dataset:
    content = ko.KeyObjectSelection(codes.DCM.RejectedForPatientSafetyReasons, objects, description=reason)
    return series.finalize_dataset(
        ko.KeyObjectSelectionDocument(objects, content, **series.get_constructor_arguments())
    )
