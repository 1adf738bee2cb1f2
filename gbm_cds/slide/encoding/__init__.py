"""Patch encoders and their feature bags."""
