"""A person's acceptance of a report."""

from datetime import datetime

from gbm_cds.domain.person_names import format_person_name
from gbm_cds.domain.record import Record

VERIFIED_DISCLAIMER = "Machine output that a reviewer has accepted, for research use only. Not a medical device."
# The categories of RANO 2.0, and two more that only a person can give.
RESPONSE_RATINGS = (
    *("baseline", "complete_response", "partial_response", "minor_response", "stable_disease"),
    *("preliminary_progression", "progressive_disease", "pseudoprogression", "not_evaluable"),
)


class Review(Record):
    """The acceptance of report `report_number`. The next report repeats its findings, and carries this record."""

    reviewer: str  # the sign-in name
    reviewer_name: str  # as a DICOM person name: family^given
    organization: str
    reviewed_at: datetime
    report_number: int
    response_rating: str | None = None  # the reviewer's own response category

    @property
    def statement(self) -> str:
        rating = (
            f" The reviewer's response rating: {self.response_rating.replace('_', ' ')}."
            if self.response_rating
            else ""
        )
        return (
            f"Reviewed and accepted by {format_person_name(self.reviewer_name)} on {self.reviewed_at:%Y-%m-%d}.{rating}"
        )
