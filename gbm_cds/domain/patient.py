"""Who a study or a chart is about."""

from datetime import date
from typing import Literal

from gbm_cds.domain.record import Record


class Patient(Record):
    id: str
    issuer: str = ""
    name: str = ""  # as DICOM writes it: family^given^middle^prefix^suffix
    birth_date: date | None = None
    sex: Literal["female", "male"] | None = None

    def find_demographic_conflict(self, patient: Patient) -> str | None:
        """Return the name of the first field, birth date or sex, whose known value differs from that of patient."""
        for field in ("birth_date", "sex"):
            own_value, compared_value = getattr(self, field), getattr(patient, field)
            if own_value and compared_value and own_value != compared_value:
                return field.replace("_", " ")
        return None
