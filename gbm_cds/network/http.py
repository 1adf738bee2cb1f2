"""HTTP sessions to configured peers."""

import ssl
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from gbm_cds.network.tls import TlsSettings


class _SslContextAdapter(HTTPAdapter):
    """Verify peers with `context` alone. urllib3's own context rejects CA certificates that DICOM and HL7 accept."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, ssl_context=self._context)

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Do nothing: the base class would add certifi's authorities to the context."""


def create_http_session(tls: TlsSettings, authorization: str = "") -> requests.Session:
    """Return a session that trusts the same authorities, and presents the same certificate, as DICOM and HL7."""
    session = requests.Session()
    session.trust_env = False  # a proxy from the environment is not a configured peer
    session.mount("https://", _SslContextAdapter(tls.create_client_context()))
    if authorization:
        session.headers["Authorization"] = authorization
    return session
