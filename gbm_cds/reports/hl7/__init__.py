"""The writer of the HL7 result message."""
