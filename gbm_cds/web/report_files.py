"""Routes that serve a report's files, and its secondary captures as PNG."""

import re
from io import BytesIO
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Response
from fastapi.responses import FileResponse
from PIL import Image
from pydicom import dcmread

from gbm_cds.domain.issued_report import IssuedReport, get_report_path
from gbm_cds.web.dependencies import StoreDependency, StudyDependency, ViewerDependency, audit_read, require_viewer
from gbm_cds.web.rendering import build_study_path

router = APIRouter(prefix="/api/studies/{uid:path}/reports/{number:int}", dependencies=[Depends(require_viewer)])
IMAGE_TITLES: dict[str, str] = {
    "comparison": "Beside the earlier scan",
    "subtraction": "Subtraction of the earlier scan",
    "overlay": "Outlines",
    "slide_pictures": "Slide heatmaps and patches",
    "charts": "Charts",
}


def build_report_url(issue: IssuedReport, name: str) -> str:
    return f"/api{build_study_path(issue.report.study_uid)}/reports/{issue.report.number}/{name}"


def build_image_urls(issue: IssuedReport) -> dict[str, list[str]]:
    """By title."""
    return {
        title: [build_report_url(issue, f"{kind}/{index}.png") for index in range(1, len(files) + 1)]
        for kind, title in IMAGE_TITLES.items()
        if (files := issue.list_files(kind))
    }


def _get_issued_report(number: int, row: StudyDependency, store: StoreDependency) -> IssuedReport:
    if not (
        issue := next(
            (candidate for candidate in store.reports.list_reports(row.uid) if candidate.report.number == number), None
        )
    ):
        raise HTTPException(404, "The study has no report of this number.")
    return issue


ReportDependency = Annotated[IssuedReport, Depends(_get_issued_report)]


@router.get("/report.{form}", response_class=Response)
def get_report_file(
    form: Literal["pdf", "png"], issue: ReportDependency, store: StoreDependency, user: ViewerDependency
) -> FileResponse:
    report = issue.report
    path = store.files.get_result_directory(report.study_uid) / get_report_path(report.number, f"report.{form}")
    store.access_log.record_access([report.study_uid], f"Read report {report.number} as {form.upper()}.", user.actor)
    name = re.sub(r"[^\w-]+", "_", f"{report.patient_id}_{report.study_date or ''}_{report.accession}").strip("_")
    return FileResponse(_require_file(path), filename=f"{name}_report-{report.number}.pdf" if form == "pdf" else None)


@router.get(
    "/{kind}/{index:int}.png", response_class=Response, dependencies=[audit_read("Viewed the report's images.")]
)
def get_report_image(kind: str, index: int, issue: ReportDependency, store: StoreDependency) -> Response:
    files = issue.list_files(kind) if kind in IMAGE_TITLES else []
    if not 1 <= index <= len(files):
        raise HTTPException(404, "The report has no such picture.")
    capture, png = (
        dcmread(_require_file(store.files.get_result_directory(issue.report.study_uid) / files[index - 1])),
        BytesIO(),
    )
    Image.fromarray(capture.pixel_array).save(png, "PNG", compress_level=1)
    return Response(png.getvalue(), media_type="image/png")


def _require_file(path: Path) -> Path:
    if not path.is_file():
        raise HTTPException(404, "The file is missing from the store; restore it from a backup.")
    return path
