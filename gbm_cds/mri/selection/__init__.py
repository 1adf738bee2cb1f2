"""Classification of MR series, and selection of one per sequence."""
