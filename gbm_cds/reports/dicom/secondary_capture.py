"""Images as RGB Secondary Capture, which every PACS can show."""

from collections.abc import Iterable, Iterator

import highdicom
import numpy as np
from PIL.Image import Image
from pydicom import Dataset

from gbm_cds.domain.codes import DISCLAIMER
from gbm_cds.reports.dicom.series import OutputSeries


def build_secondary_captures(
    series: OutputSeries, images: Iterable[Image], orientation: tuple[str, str] | None = None
) -> Iterator[Dataset]:
    """Yield one object for each of `images`. `orientation` is the patient direction toward the right and the bottom."""
    for number, image in enumerate(images, 1):
        capture = highdicom.sc.SCImage(
            pixel_array=np.asarray(image.convert("RGB")),
            photometric_interpretation="RGB",
            coordinate_system="PATIENT",
            study_instance_uid=series.header.StudyInstanceUID,
            patient_orientation=orientation or ("L", "P"),
            **series.get_constructor_arguments(number),
        )
        if not orientation:
            capture["PatientOrientation"].value = None
        capture.ImageComments = DISCLAIMER
        capture.BodyPartExamined = "BRAIN"
        yield series.finalize_dataset(capture)
