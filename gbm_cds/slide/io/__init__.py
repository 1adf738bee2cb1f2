"""Reading slide files and annotations."""
