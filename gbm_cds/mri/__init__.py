"""From MR images to measurements."""
