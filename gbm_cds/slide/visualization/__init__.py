"""Heatmaps, Grad-CAM and patch galleries."""
