"""The routes that sign in and out."""

from fastapi import APIRouter, Request, Response
from pydantic import Field

from gbm_cds.web.dependencies import SessionsDependency
from gbm_cds.web.schemas import ActionResponse, ApiModel
from gbm_cds.web.sessions import COOKIE
from gbm_cds.web.users import MAX_PASSWORD_LENGTH

router = APIRouter(prefix="/api")


class SignInRequest(ApiModel):
    name: str = Field(max_length=64)
    password: str = Field(max_length=MAX_PASSWORD_LENGTH)


@router.post("/sign-in")
def sign_in(body: SignInRequest, request: Request, response: Response, sessions: SessionsDependency) -> ActionResponse:
    token = sessions.sign_in(body.name, body.password, request.client.host if request.client else "")
    # The Origin header also covers TLS that ends at a proxy.
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, token, httponly=True, samesite="lax", secure=secure)
    return ActionResponse(done="Signed in.")


@router.post("/sign-out")
def sign_out(request: Request, response: Response, sessions: SessionsDependency) -> ActionResponse:
    sessions.sign_out(request.cookies.get(COOKIE, ""))
    response.delete_cookie(COOKIE)
    return ActionResponse(done="Signed out.")
