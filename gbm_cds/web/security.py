"""Middleware that validates every request before routing and adds security headers to every response."""

import logging
import re
from dataclasses import dataclass

from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gbm_cds.domain.errors import InvalidInputError, format_redacted_traceback
from gbm_cds.network.peers import is_loopback
from gbm_cds.web.rendering import render_error
from gbm_cds.web.sessions import SessionManager

log = logging.getLogger(__name__)

MAX_BODY_BYTES, MAX_CORRECTION_BODY_BYTES = 16384, 2**21
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_HOST = re.compile(r"(?:\[(?P<six>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_FORWARDED = re.compile(r"forwarded|x-forwarded-.*|x-real-ip|via")


@dataclass(frozen=True)
class SecurityMiddleware:
    app: ASGIApp
    sessions: SessionManager

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request, response_started = Request(scope), False

        async def send_with_headers(message: Message) -> None:
            nonlocal response_started
            if message["type"] == "http.response.start":
                response_started = True
                # A library's path includes its version, and it holds no patient data.
                is_library = scope["path"].startswith("/static/vendor/") and message["status"] == 200
                caching = "max-age=31536000, immutable" if is_library else "no-store"
                MutableHeaders(scope=message).update(HEADERS | {"Cache-Control": caching})
            await send(message)

        try:
            self._validate_request(request)
            await self.app(scope, receive, send_with_headers)
            return
        except HTTPException as error:
            status, error_message = error.status_code, error.detail
        except Exception as error:
            log.error("%s", format_redacted_traceback(error))  # the server would log its text
            status, error_message = 500, "The console has met a fault; the daemon's log says where."
        if not response_started:
            await render_error(request, status, error_message)(scope, receive, send_with_headers)

    def _validate_request(self, request: Request) -> None:
        try:
            # Decided once, so that no request skips these checks and then finds that the last user has gone.
            request.state.needs_login = self.sessions.needs_login()
        except InvalidInputError as error:
            raise HTTPException(503, str(error)) from error
        if not request.state.needs_login and not _is_local(request):
            raise HTTPException(403, "Without a login, the console answers on this machine only; see `gbm-cds users`.")
        if _is_cross_site(request):
            raise HTTPException(403, "The console takes no requests from other sites' pages.")
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            raise HTTPException(400, "The address holds a null character.")
        if request.method not in ("GET", "HEAD"):
            _check_body(request)


def _is_local(request: Request) -> bool:
    """Another site's name can be made to resolve to loopback, and a proxy here makes anyone look local."""
    host = _HOST.fullmatch(request.headers.get("host", "").lower())
    forwarded = any(map(_FORWARDED.fullmatch, request.headers))
    return bool(host and is_loopback(host["six"] or host["name"])) and not forwarded


def _is_cross_site(request: Request) -> bool:
    """A link to a page may be followed from anywhere. Another port of this host is another site."""
    headers = request.headers
    if request.method == "GET" and headers.get("sec-fetch-dest") == "document":
        return False
    own = {f"{scheme}://{headers.get('host')}" for scheme in ("http", "https")}
    other_origin = "origin" in headers and headers["origin"] not in own
    return other_origin or headers.get("sec-fetch-site", "none") not in ("same-origin", "none")


def _check_body(request: Request) -> None:
    headers = request.headers
    # No form can send this type, and no other site's script may without asking first.
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send the request as application/json.")
    if "transfer-encoding" in headers:
        raise HTTPException(411, "Send the request with a Content-Length.")
    max_bytes = MAX_CORRECTION_BODY_BYTES if request.scope["path"].endswith("/correct-outline") else MAX_BODY_BYTES
    if int(headers.get("content-length", 0)) > max_bytes:
        raise HTTPException(413, f"The request is over {max_bytes} bytes.")
