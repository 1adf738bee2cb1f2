"""Registration, resampling and brain extraction."""
