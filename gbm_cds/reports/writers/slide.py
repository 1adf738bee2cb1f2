"""A slide's masks, maps, heatmaps and structured report."""

from collections.abc import Sequence

from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE
from gbm_cds.reports.dicom.slide_series import add_slide_series
from gbm_cds.reports.output_writer import OutputContext, OutputWriter


class SlideSeriesWriter(OutputWriter):
    kind = "slide_report"
    related_kinds = ("slide_masks", "slide_map", "slide_pictures")
    media_type = DICOM_MEDIA_TYPE
    order = 20

    def write_artifacts(self, context: OutputContext) -> Sequence[str]:
        if context.results and context.case and (measured := context.case.analysis.slides):
            add_slide_series(context.results, measured, context.summary)
        return ()
