"""The segmentation networks and their quality checks."""
