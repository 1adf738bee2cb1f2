"""The report as text, images and PDF."""
