"""HTTP requests whose failures are classified by whether the content may have arrived."""

from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import MaxRetryError

from gbm_cds.domain.errors import DeliveryError, DeliveryRefusedError, PeerUnreachableError

TIMEOUTS_SECONDS = (10, 120)  # to connect, and to respond


def send_request(session: requests.Session, method: str, url: str, **options: Any) -> requests.Response:
    """An error names only the host of `url`, since the rest may hold a password."""
    try:
        return session.request(method, url, timeout=TIMEOUTS_SECONDS, allow_redirects=False, **options)
    except requests.RequestException as error:
        host, cause = urlsplit(url).hostname, type(error).__name__
        # urllib3 wraps a failure to connect in MaxRetryError, and passes on a failure to read as it is.
        if error.args and isinstance(error.args[0], MaxRetryError):
            raise PeerUnreachableError(f"{host} can't be reached ({cause})") from error
        raise DeliveryError(f"{host} did not respond ({cause})") from error


def create_status_error(response: requests.Response, operation: str) -> DeliveryError:
    """Only a 4xx status is a refusal: after any other, the server behind a gateway may have stored the content."""
    error_class = DeliveryRefusedError if 400 <= response.status_code < 500 else DeliveryError
    return error_class(f"{urlsplit(response.url).hostname} didn't confirm {operation} (status {response.status_code})")
