"""The HTML routes. Each renders responses of the JSON API with a template."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse

from gbm_cds.web import api, mri_viewer, patient_course, schemas, slide_viewer
from gbm_cds.web.dependencies import StudyDetailDependency, audit_read, require_administrator, require_viewer
from gbm_cds.web.rendering import render_page

router = APIRouter(dependencies=[Depends(require_viewer)], include_in_schema=False)


@router.get("/")
def show_worklist(
    request: Request, data: Annotated[schemas.WorklistResponse, Depends(api.list_studies)]
) -> HTMLResponse:
    return render_page(request, "worklist.html", dict(data))


@router.get("/studies/{uid:path}", dependencies=[audit_read("Opened the study.")])
def show_study(
    request: Request, data: Annotated[schemas.StudyResponse, Depends(api.get_study)], detail: StudyDetailDependency
) -> HTMLResponse:
    viewers = {"mri": mri_viewer.build_manifest(detail), "slides": slide_viewer.build_manifest(detail)}
    return render_page(request, "study.html", dict(data) | viewers)


@router.get("/patients/{uid:path}")
def show_patient(
    request: Request, data: Annotated[patient_course.PatientResponse, Depends(patient_course.get_patient)]
) -> HTMLResponse:
    return render_page(request, "patient.html", dict(data))


@router.get("/health")
def show_health(request: Request, data: Annotated[schemas.HealthResponse, Depends(api.get_health)]) -> HTMLResponse:
    return render_page(request, "health.html", dict(data))


@router.get("/models")
def show_models(request: Request, data: Annotated[schemas.ModelListResponse, Depends(api.list_models)]) -> HTMLResponse:
    return render_page(request, "models.html", dict(data))


@router.get("/models/{name}/{version}")
def show_model(request: Request, data: Annotated[schemas.ModelResponse, Depends(api.get_model)]) -> HTMLResponse:
    return render_page(request, "model.html", dict(data))


@router.get("/audit", dependencies=[Depends(require_administrator)])
def show_audit_trail(
    request: Request, data: Annotated[schemas.AuditResponse, Depends(api.list_audit_events)]
) -> HTMLResponse:
    return render_page(request, "audit.html", dict(data))
