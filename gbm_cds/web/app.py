"""The FastAPI application factory."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from gbm_cds import __version__
from gbm_cds.config.loader import Configuration
from gbm_cds.delivery.transport import Transport
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.validation import describe_error_details
from gbm_cds.network.peers import is_loopback
from gbm_cds.store.store import Store
from gbm_cds.web import (
    actions,
    api,
    login,
    metrics,
    mri_viewer,
    pages,
    patient_course,
    report_files,
    review,
    slide_viewer,
)
from gbm_cds.web.destination_probes import DestinationProbes
from gbm_cds.web.directory_login import LdapDirectory
from gbm_cds.web.health import HealthMonitor
from gbm_cds.web.rendering import render_error
from gbm_cds.web.schemas import ErrorResponse
from gbm_cds.web.security import SecurityMiddleware
from gbm_cds.web.sessions import SessionManager
from gbm_cds.web.users import UserFile


def create_app(
    configuration: Configuration, store: Store, is_ticking: Callable[[], bool], transports: Mapping[str, Transport]
) -> FastAPI:
    settings, root = configuration.settings, configuration.site.root
    assert root
    # Given a collector by the environment, FastAPI would send it addresses and errors that hold patient data.
    app = FastAPI(
        title="gbm-cds",
        version=__version__,
        openapi_url=None,  # `api` serves the schema, behind the login
        responses={"4XX": {"model": ErrorResponse}},
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.configuration, app.state.store = configuration, store
    app.state.monitor = HealthMonitor(
        settings, store, is_ticking, DestinationProbes(transports if settings.deliver else {})
    )
    directory = LdapDirectory(settings.ldap, root) if settings.ldap else None
    app.state.sessions = SessionManager(UserFile(root), directory, store.events, is_loopback(str(settings.listen)))
    app.state.action_lock = asyncio.Lock()
    app.add_middleware(SecurityMiddleware, sessions=app.state.sessions)
    # A UID may hold slashes, so the routes with more after it come before `api`.
    for routes in (metrics, login, actions, review, report_files, mri_viewer, slide_viewer, patient_course, api, pages):
        app.include_router(routes.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))

    @app.exception_handler(HTTPException)
    def handle_http_error(request: Request, error: HTTPException) -> Response:
        return render_error(request, error.status_code, error.detail)

    @app.exception_handler(InvalidInputError)
    def handle_invalid_input(request: Request, error: InvalidInputError) -> Response:
        return render_error(request, 400, str(error))

    @app.exception_handler(RequestValidationError)
    def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        details = error.errors()[0]
        location = tuple(part for part in details["loc"][1:2] if isinstance(part, str))
        return render_error(request, 400, describe_error_details(details | {"loc": location}, "body"))

    return app
