"""An MRI's comparison with an earlier scan."""

from collections.abc import Sequence

from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE
from gbm_cds.reports.dicom.follow_up_series import add_follow_up_series
from gbm_cds.reports.output_writer import OutputContext, OutputWriter


class FollowUpSeriesWriter(OutputWriter):
    kind = "comparison"
    related_kinds = (
        "lesions",
        "subtraction",
    )
    media_type = DICOM_MEDIA_TYPE
    order = 15

    def write_artifacts(self, context: OutputContext) -> Sequence[str]:
        if context.results and context.case and (measured := context.case.analysis.mri):
            add_follow_up_series(context.results, measured, context.scan_pair)
        return ()
