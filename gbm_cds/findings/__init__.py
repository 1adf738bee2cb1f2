"""One assessor per module: measurements and facts in, findings out."""
