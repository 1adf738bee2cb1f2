"""Facts from pathology and laboratory reports: sections, specimen parts and addenda, then concepts in their context."""
