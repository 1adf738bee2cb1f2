"""The report's charts as Secondary Capture images."""

from collections.abc import Sequence

from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE
from gbm_cds.reports.dicom.secondary_capture import build_secondary_captures
from gbm_cds.reports.output_writer import OutputContext, OutputWriter


class ChartWriter(OutputWriter):
    kind = "charts"
    media_type = DICOM_MEDIA_TYPE
    order = 30

    def write_artifacts(self, context: OutputContext) -> Sequence[str]:
        if context.results and (charts := context.charts):
            context.results.add_series(self.kind, "charts", lambda series: build_secondary_captures(series, charts))
        return ()
