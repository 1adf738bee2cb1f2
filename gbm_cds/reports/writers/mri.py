"""An MRI's segmentations, overlays, radiomics and structured report."""

from collections.abc import Sequence

from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE
from gbm_cds.reports.dicom.mri_series import add_mri_series
from gbm_cds.reports.output_writer import OutputContext, OutputWriter


class MriSeriesWriter(OutputWriter):
    kind = "report"
    related_kinds = ("segmentation", "overlay", "radiomics")
    media_type = DICOM_MEDIA_TYPE
    order = 10

    def write_artifacts(self, context: OutputContext) -> Sequence[str]:
        if context.results and context.case and (measured := context.case.analysis.mri):
            add_mri_series(context.results, measured, context.summary)
        return ()
