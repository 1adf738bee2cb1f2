"""FHIR R4 transactions to a server's base URL."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import requests

from gbm_cds.delivery.http_transport import HttpTransport
from gbm_cds.domain.errors import DeliveryError
from gbm_cds.domain.media_types import FHIR_MEDIA_TYPE
from gbm_cds.network.http_delivery import create_status_error, send_request

HEADERS = {"Content-Type": FHIR_MEDIA_TYPE, "Accept": FHIR_MEDIA_TYPE, "Prefer": "return=minimal"}


class FhirTransport(HttpTransport):
    media_types = frozenset({FHIR_MEDIA_TYPE})
    is_ordered = True

    def send_artifacts(self, paths: Sequence[Path]) -> Iterator[DeliveryError | None]:
        with self.open_session() as session:
            for path in paths:
                response = send_request(session, "POST", self.base_url, data=path.read_bytes(), headers=HEADERS)
                yield None if _is_committed(response) else create_status_error(response, "a FHIR transaction")

    def check_connection(self) -> None:
        with self.open_session() as session:
            response = send_request(session, "GET", f"{self.base_url}/metadata", headers=HEADERS)
        if not str(_parse_resource(response).get("fhirVersion")).startswith("4.0"):
            raise create_status_error(response, "that it is a FHIR R4 server")


def _parse_resource(response: requests.Response) -> dict[str, Any]:
    """Return the resource in a successful `response`, or an empty one for any other body, such as a login page."""
    try:
        resource = response.json() if response.status_code == 200 else {}
    except requests.JSONDecodeError:
        return {}
    return resource if isinstance(resource, dict) else {}


def _is_committed(response: requests.Response) -> bool:
    """Each entry is checked too, since a server without transactions may process the bundle as a batch."""
    statuses = [str(entry.get("response", {}).get("status")) for entry in _parse_resource(response).get("entry", ())]
    return bool(statuses) and all(status.startswith("2") for status in statuses)
