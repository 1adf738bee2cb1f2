"""Pages from templates, in which every value is escaped."""

from collections.abc import Sequence
from datetime import date
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from gbm_cds import __version__
from gbm_cds.domain import formatting
from gbm_cds.domain.codes import DISCLAIMER
from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.person_names import format_person_name
from gbm_cds.domain.review import RESPONSE_RATINGS
from gbm_cds.domain.sequences import SEQUENCE_TITLES
from gbm_cds.web import viewer_assets


def build_study_path(uid: str) -> str:
    """A sender may put anything in a UID."""
    return f"/studies/{quote(uid, safe='')}"


def build_patient_path(study_uid: str) -> str:
    """A patient is addressed by any one of their studies, so that no patient ID is in the browser's history."""
    return f"/patients/{quote(study_uid, safe='')}"


def list_differing_fields(patients: Sequence[Patient]) -> list[str]:
    return [field for field in Patient.model_fields if len({getattr(patient, field) for patient in patients}) > 1]


_templates = Environment(
    loader=PackageLoader("gbm_cds.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "study_path": build_study_path,
    "patient_path": build_patient_path,
    "differing_fields": list_differing_fields,
    "amount": formatting.format_quantity,
    "person_name": format_person_name,
    "outcome": formatting.format_finding_value,
    "fact_title": formatting.get_fact_title,
    "fact_text": formatting.format_fact_value,
}
_templates.globals |= {
    "disclaimer": DISCLAIMER,
    "get_bundle_url": viewer_assets.get_bundle_url,
    "viewer_install_command": viewer_assets.INSTALL_COMMAND,
    "response_ratings": RESPONSE_RATINGS,
    "today": date.today,
    "release": __version__,
    "fact_kinds": FACT_DEFINITIONS,
    "sequence_titles": dict([*SEQUENCE_TITLES.items(), ("other", "None of these")]),
}


def render_page(request: Request, template: str, data: dict[str, Any], status: int = 200) -> HTMLResponse:
    user = getattr(request.state, "user", None)
    return HTMLResponse(_templates.get_template(template).render(data, user=user), status)


def render_error(request: Request, status: int, message: str) -> Response:
    """Return a JSON error under /api/, the sign-in form for status 401, and an error page otherwise."""
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"error": message}, status)
    return render_page(request, "sign_in.html" if status == 401 else "error.html", {"message": message}, status)
