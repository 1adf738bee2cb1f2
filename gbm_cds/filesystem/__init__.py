"""File system primitives that any layer may use."""
