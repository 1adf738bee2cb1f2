"""Mapping of HL7 segments to dated facts."""
