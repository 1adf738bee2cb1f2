"""One module for each output of a report."""

from gbm_cds.domain.discovery import find_subclasses
from gbm_cds.reports.output_writer import OutputWriter


def list_writers() -> list[OutputWriter]:
    """Return an instance of each writer in this package, in the order in which they run."""
    classes = find_subclasses(__name__, OutputWriter)  # type: ignore[type-abstract]
    return [writer_class() for writer_class in sorted(classes, key=lambda writer_class: writer_class.order)]
