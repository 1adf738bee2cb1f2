"""Methods A and B: from a whole-slide image to predictions and their maps."""
