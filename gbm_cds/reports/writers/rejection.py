"""The note by which a withdrawal retracts the DICOM objects that were sent."""

from collections.abc import Sequence

from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE
from gbm_cds.reports.dicom.rejection_note import build_rejection_note
from gbm_cds.reports.output_writer import OutputContext, OutputWriter


class RejectionNoteWriter(OutputWriter):
    kind = "rejection"
    media_type = DICOM_MEDIA_TYPE

    def write_artifacts(self, context: OutputContext) -> Sequence[str]:
        if (results := context.results) and (reason := context.report.withdrawn) and context.withdrawn_files:
            references = [results.read_reference(file) for file in context.withdrawn_files]
            results.add_series(
                self.kind, "withdrawal", lambda series: [build_rejection_note(series, references, reason)]
            )
        return ()
