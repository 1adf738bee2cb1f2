"""Findings as DICOM objects, HL7 messages and files."""
