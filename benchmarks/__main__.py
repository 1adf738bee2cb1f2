"""Every benchmark, or those that are named, as one table."""

import importlib
import sys

from benchmarks.table import print_table

NAMES = (
    "receive",
    "hl7",
    "chart",
    "isolation",
    "mri",
    "follow_up",
    "radiomics",
    "mri_memory",
    "slide",
    "slide_precision",
    "slide_memory",
    "slide_daemon",
)
NAMES += ("pathology", "tables", "commands", "console", "viewer", "cluster", "scaling", "first_release")

if __name__ == "__main__":
    print_table(row for name in sys.argv[1:] or NAMES for row in importlib.import_module(f"benchmarks.{name}").rows())
