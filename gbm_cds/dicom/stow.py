"""STOW-RS to a DICOMweb server (PS3.18 10.5)."""

import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

import requests

from gbm_cds.domain.errors import DeliveryError
from gbm_cds.network.http import create_http_session
from gbm_cds.network.http_delivery import create_status_error, send_request
from gbm_cds.network.tls import TlsSettings

FAILED_SOP_SEQUENCE = "00081198"


def stow_files(url: str, authorization: str, tls: TlsSettings, paths: Sequence[Path]) -> Iterator[DeliveryError | None]:
    """Yield, for each of `paths`, None once the server has stored it, or the error. Raises if it doesn't respond."""
    boundary = secrets.token_hex(16)
    with create_http_session(tls, authorization) as session:
        session.headers["Content-Type"] = f'multipart/related; type="application/dicom"; boundary={boundary}'
        session.headers["Accept"] = "application/dicom+json"
        opening, closing = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n", f"\r\n--{boundary}--\r\n"
        for path in paths:
            body = opening.encode() + path.read_bytes() + closing.encode()
            response = send_request(session, "POST", f"{url.rstrip('/').removesuffix('/studies')}/studies", data=body)
            yield None if _is_stored(response) else create_status_error(response, "a STOW-RS")


def _is_stored(response: requests.Response) -> bool:
    """Return whether `response` confirms storage.

    A login page also returns 200, so the body must be a DICOM response.
    """
    if response.status_code not in (200, 202):
        return False
    if "json" not in (content_type := response.headers.get("Content-Type", "")):
        return response.status_code == 200 and ("dicom" in content_type or not response.content)
    try:
        return not response.json().get(FAILED_SOP_SEQUENCE, {}).get("Value")
    except ValueError, AttributeError:
        return False
