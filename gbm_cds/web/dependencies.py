"""FastAPI dependencies shared by the routes."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Header, HTTPException, Request

from gbm_cds.config.loader import Configuration
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.store.store import Store
from gbm_cds.store.studies import StudyRow
from gbm_cds.web.health import HealthMonitor
from gbm_cds.web.sessions import COOKIE, LOCAL_USER, AuthenticatedUser, SessionManager
from gbm_cds.web.study_detail import StudyDetail

STALE_MESSAGE = "The study has changed since this page was loaded, so nothing was done. Load it again."


def _depend_on_app_state(name: str) -> Any:
    async def get_state_attribute(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(get_state_attribute)


ConfigurationDependency = Annotated[Configuration, _depend_on_app_state("configuration")]
StoreDependency = Annotated[Store, _depend_on_app_state("store")]
MonitorDependency = Annotated[HealthMonitor, _depend_on_app_state("monitor")]
SessionsDependency = Annotated[SessionManager, _depend_on_app_state("sessions")]


def require_viewer(request: Request, sessions: SessionsDependency) -> AuthenticatedUser:
    user = sessions.get_user(request.cookies.get(COOKIE, "")) if request.state.needs_login else LOCAL_USER
    if not user:
        no_users_message = "Nobody can sign in yet; add a user with `gbm-cds users add`."
        raise HTTPException(401, "Sign in to use the console." if sessions.has_users() else no_users_message)
    request.state.user = user
    return user


ViewerDependency = Annotated[AuthenticatedUser, Depends(require_viewer)]


def require_reviewer(user: ViewerDependency) -> AuthenticatedUser:
    if not user.has_role("reviewer"):
        raise HTTPException(403, "This is for reviewers.")
    return user


def require_administrator(user: ViewerDependency) -> AuthenticatedUser:
    if not user.has_role("administrator"):
        raise HTTPException(403, "This is for administrators.")
    return user


def _get_study_row(uid: str, store: StoreDependency) -> StudyRow:
    if not (row := store.studies.get_study(uid)):
        raise HTTPException(404, "No study has this UID.")
    return row


ReviewerDependency = Annotated[AuthenticatedUser, Depends(require_reviewer)]
AdministratorDependency = Annotated[AuthenticatedUser, Depends(require_administrator)]
StudyDependency = Annotated[StudyRow, Depends(_get_study_row)]


async def _get_study_detail(
    row: StudyDependency, store: StoreDependency, configuration: ConfigurationDependency
) -> StudyDetail:
    return StudyDetail(row, store, configuration)


StudyDetailDependency = Annotated[StudyDetail, Depends(_get_study_detail)]


async def lock_actions(request: Request) -> AsyncIterator[None]:
    """Run one action at a time, so that no other changes the study between an action's checks and its write."""
    async with request.app.state.action_lock:
        yield


def require_current_version(detail: StudyDetailDependency, if_match: Annotated[str | None, Header()] = None) -> None:
    if if_match and if_match.strip('"') not in (detail.version, "*"):
        raise HTTPException(412, STALE_MESSAGE)


def audit_read(description: str) -> Any:
    """Return a dependency that records in the access log that the user read the route's study."""

    def record_read(user: ViewerDependency, row: StudyDependency, store: StoreDependency) -> None:
        store.access_log.record_access([row.uid], description, user.actor)

    return Depends(record_read)


def clean_reason(text: str) -> str:
    if not (reason := " ".join(text.split())) or not reason.isprintable():
        raise InvalidInputError("`reason` must say, in plain text, why the results are withdrawn.")
    return reason
