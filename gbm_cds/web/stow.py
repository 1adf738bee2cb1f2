"""The STOW-RS provider (PS3.18 10.5). It has a port of its own, and admits the same hosts as the DICOM listener."""

from collections.abc import Sequence, Set
from contextlib import closing

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, PlainTextResponse
from starlette.requests import ClientDisconnect

from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.dicom.multipart import MultipartReceiver, ObjectSizeError, StoreOutcome
from gbm_cds.dicom.receiver import OUT_OF_RESOURCES, SUCCESS, InstanceReceiver
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.network.peers import Address, is_host_allowed

BASE_PATH = "/dicom-web"


def create_stow_app(receiver: InstanceReceiver, allowed_hosts: Set[Address]) -> FastAPI:
    # Given a collector by the environment, FastAPI would send it URLs that hold study UIDs.
    app = FastAPI(
        openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )

    @app.post(f"{BASE_PATH}/studies")
    @app.post(f"{BASE_PATH}/studies/{{study_uid}}")
    async def store_instances(request: Request) -> Response:
        if not (request.client and is_host_allowed(request.client.host, allowed_hosts)):
            return _build_refusal(403, "the client's address is not in allowed_hosts")
        if "origin" in request.headers:  # a page on any site could otherwise post through a local browser
            return _build_refusal(403, "requests from web pages are not accepted")
        try:
            body = MultipartReceiver(
                receiver, request.headers.get("content-type", ""), False, request.path_params.get("study_uid", "")
            )
        except InvalidInputError as error:
            return _build_refusal(415, str(error))
        with closing(body):
            try:
                async for chunk in request.stream():
                    await run_in_threadpool(body.write_chunk, chunk)
                body.require_complete_body()
            except InvalidInputError as error:
                return _build_refusal(413 if isinstance(error, ObjectSizeError) else 400, str(error))
            except ClientDisconnect:
                return _build_refusal(400, "the client disconnected")
        return _build_response(body.outcomes) if body.outcomes else _build_refusal(400, "the body has no part")

    return app


def _build_refusal(status_code: int, reason: str) -> Response:
    return PlainTextResponse(f"Refused: {reason}.\n", status_code, {"Connection": "close"})


def _build_response(outcomes: Sequence[StoreOutcome]) -> Response:
    """Return the Store Instances Response Module (PS3.18 annex I)."""
    stored_items, failed_items = [], []
    for outcome in outcomes:
        item = create_dataset(ReferencedSOPClassUID=outcome.sop_class, ReferencedSOPInstanceUID=outcome.uid)
        if outcome.status == SUCCESS:
            stored_items.append(item)
        else:
            item.FailureReason = outcome.status
            failed_items.append(item)
    sequences = {"ReferencedSOPSequence": stored_items, "FailedSOPSequence": failed_items}
    module = create_dataset(**{keyword: items for keyword, items in sequences.items() if items})
    if any(outcome.status == OUT_OF_RESOURCES for outcome in outcomes):
        status_code = 503  # senders retry on this, and many treat 202 as success
    else:
        status_code = 409 if not stored_items else 202 if failed_items else 200
    return JSONResponse(module.to_json_dict(), status_code, media_type="application/dicom+json")
