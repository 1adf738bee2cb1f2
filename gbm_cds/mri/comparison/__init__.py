"""Comparison of a patient's scans: registration, lesion diameters and lesion matching."""
