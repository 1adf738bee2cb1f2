"""The site directory, its settings and their loader."""
