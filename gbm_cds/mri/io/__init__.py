"""Reading MR volumes and corrected segmentations."""
