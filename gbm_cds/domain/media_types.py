"""The media types by which artifacts are matched to transports."""

DICOM_MEDIA_TYPE = "application/dicom"
HL7_MEDIA_TYPE = "x-application/hl7-v2+er7"
FHIR_MEDIA_TYPE = "application/fhir+json"
