"""Training and validating the slide models."""
