"""Slide models and their predictions."""
