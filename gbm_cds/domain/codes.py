"""Product identifiers, the private coding scheme, and deterministic UIDs."""

import hashlib
import uuid

PRODUCT = "gbm-cds"
# DICOM PS3.3 8.2 and HL7 table 0396 both reserve the prefix 99 for local schemes.
PRIVATE_SCHEME = "99GBMCDS"
# HL7's MSH-3, by which our own message is known when it comes back.
APPLICATION = "GBM_CDS"
DISCLAIMER = "Unverified machine output, for research use only. Not a medical device."
REPORT_TITLE = "Glioma decision support (machine output, research use)"
# The units whose UCUM code differs from their name. A word in braces is an annotation on the unit 1.
UCUM_CODES = {
    "mm/year": "mm/a",
    "%/day": "%/d",
    "mm²": "mm2",
    "months": "mo",
    "years": "a",
    "count": "{count}",
    "probability": "{probability}",
}


def derive_uid(*parts: str) -> str:
    """A UID under the UUID root (PS3.5 B.2) that is the same whenever the parts are."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, '|'.join((PRODUCT, *parts))).int}"


def derive_chain_id(study_uid: str) -> str:
    """Return the filler order number shared by all reports on study_uid, by which the EHR replaces them."""
    return "GBM" + hashlib.sha256(study_uid.encode()).hexdigest()[:17].upper()


def derive_instance_uid(series_uid: str, instance_number: int) -> str:
    """Derive the SOP Instance UID from series_uid, so that our object is recognised on return and an edited copy is
    not.
    """
    return derive_uid(series_uid, str(instance_number))
