"""Training and scoring of the segmenter."""
