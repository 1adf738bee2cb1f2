"""Model cards, the registry, and the shipped weights."""
