"""The printed report: a PDF and an image, as files and as DICOM objects."""

from collections.abc import Sequence

from PIL import Image

from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE
from gbm_cds.reports.dicom.follow_up_series import get_comparison_image
from gbm_cds.reports.dicom.mri_series import list_key_slice_images
from gbm_cds.reports.dicom.secondary_capture import build_secondary_captures
from gbm_cds.reports.dicom.slide_series import get_key_heatmap
from gbm_cds.reports.document.page import build_encapsulated_pdf, render_page
from gbm_cds.reports.output_writer import OutputContext, OutputWriter


class PageWriter(OutputWriter):
    kind = "pdf"
    related_kinds = ("page",)
    media_type = DICOM_MEDIA_TYPE
    order = 40

    def write_artifacts(self, context: OutputContext) -> Sequence[str]:
        images = [*_render_key_images(context), *context.charts]
        comparison = get_comparison_image(context.scan_pair, context.report) if context.scan_pair else None
        page = render_page(context.report, context.chart, images, context.page_template, comparison)
        context.pdf = page.pdf
        context.write_file("report.pdf", page.pdf)
        context.write_file("report.png", page.png)
        if (results := context.results) and not context.report.withdrawn:
            results.add_series("pdf", "report, PDF", lambda series: [build_encapsulated_pdf(series, page.pdf)])
            results.add_series("page", "report", lambda series: build_secondary_captures(series, [page.image]))
        return ()


def _render_key_images(context: OutputContext) -> list[Image.Image]:
    images: list[Image.Image] = []
    if context.case and not context.scan_pair and (analysis := context.case.mri_study) and analysis.mri:
        images += list_key_slice_images(analysis.mri, context.get_result_directory(analysis.study.uid))
    if context.case and (analysis := context.case.slide_study) and analysis.slides:
        images += get_key_heatmap(analysis.slides, context.report, context.get_result_directory(analysis.study.uid))
    return images
