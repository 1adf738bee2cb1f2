"""The parts that the pages of several models share."""
