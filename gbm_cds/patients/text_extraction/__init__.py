"""Free text to claims. Knows nothing of segments, patients or time."""
