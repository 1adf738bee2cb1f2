"""Tissue detection, patch extraction and stain handling."""
