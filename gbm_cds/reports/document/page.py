"""The one-page report as a PDF and as an image, both from the site's Typst template."""

import io
import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import highdicom
import matplotlib
import typst
from PIL import Image
from pydicom import Dataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.findings import Report
from gbm_cds.reports.dicom.series import OutputSeries
from gbm_cds.reports.document.page_content import build_page_content

IMAGE_PPI = 130
MAX_WIDTH_PX, MAX_HEIGHT_PX = 1536, 700


@dataclass(frozen=True)
class RenderedPage:
    pdf: bytes
    png: bytes

    @property
    def image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.png))


def render_page(
    report: Report, chart: Chart, images: Sequence[Image.Image], template: str, comparison: Image.Image | None = None
) -> RenderedPage:
    """The content reaches the template as JSON, so a patient's text is never read as markup."""
    with tempfile.TemporaryDirectory() as root:
        files = [_save_thumbnail(image, Path(root) / f"{index}.jpg") for index, image in enumerate(images)]
        comparison_file = comparison and _save_thumbnail(comparison, Path(root) / "comparison.jpg")
        inputs = {
            "report": json.dumps(
                build_page_content(report, chart) | {"pictures": files, "comparison_image": comparison_file}
            )
        }
        (source := Path(root) / "report.typ").write_text(template, encoding="utf-8")
        try:
            compiler = typst.Compiler(source, root, load_fonts(), sys_inputs=inputs)
            pdf, png = compiler.compile(), compiler.compile(format="png", ppi=IMAGE_PPI)
        except typst.TypstError as error:
            raise InvalidInputError(f"reports/templates/report.typ can't be set: {error.message}.") from error
    assert isinstance(pdf, bytes) and png
    return RenderedPage(pdf, png if isinstance(png, bytes) else png[0])


@cache
def load_fonts() -> typst.Fonts:
    """DejaVu Sans, which matplotlib brings, and the system's fonts for the scripts that it lacks."""
    return typst.Fonts(font_paths=[Path(matplotlib.get_data_path()) / "fonts" / "ttf"])


def build_encapsulated_pdf(series: OutputSeries, pdf: bytes) -> Dataset:
    document = highdicom.SOPClass(
        series.header.StudyInstanceUID,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **series.get_constructor_arguments(),
    )
    document.ConversionType, document.BurnedInAnnotation, document.VerificationFlag = "WSD", "YES", "UNVERIFIED"
    document.AcquisitionDateTime, document.ConceptNameCodeSequence = None, []
    document.DocumentTitle, document.MIMETypeOfEncapsulatedDocument = series.description, "application/pdf"
    document.EncapsulatedDocument, document.EncapsulatedDocumentLength = pdf + b"\0" * (len(pdf) % 2), len(pdf)
    return series.finalize_dataset(document)


def _save_thumbnail(image: Image.Image, path: Path) -> str:
    thumbnail = image.convert("RGB")
    thumbnail.thumbnail((MAX_WIDTH_PX, MAX_HEIGHT_PX))
    thumbnail.save(path, quality=88, subsampling=0)
    return path.name
