"""TLS settings: the site's certificate and its trusted authority."""

import ssl
from pathlib import Path
from typing import Any, Literal

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.record import Record


class _DeferredHandshakeContext(ssl.SSLContext):
    """Defer the handshake to the connection's thread, so that a stalled client does not block accept()."""

    def wrap_socket(self, sock: Any, *_: Any, **__: Any) -> ssl.SSLSocket:
        return super().wrap_socket(sock, server_side=True, do_handshake_on_connect=False)


class TlsSettings(Record):
    certificate: Path | None = None
    key: Path | None = None
    authority: Path | None = None
    listeners: frozenset[Literal["dicom", "hl7", "web"]] = frozenset()
    client_certificates: frozenset[Literal["dicom", "hl7", "web"]] = frozenset()
    peers: frozenset[str] = frozenset()

    def create_server_context(self, name: str) -> ssl.SSLContext | None:
        if name not in self.listeners | self.client_certificates:
            return None
        if not self.certificate or (name in self.client_certificates and not self.authority):
            raise InvalidInputError(
                f"TLS for {name} needs `tls.certificate`, and for client certificates `tls.authority`."
            )
        context = _DeferredHandshakeContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED if name in self.client_certificates else ssl.CERT_NONE
        return self._load_certificates(context)

    def create_client_context(self) -> ssl.SSLContext:
        return self._load_certificates(
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if self.authority else ssl.create_default_context()
        )

    def _load_certificates(self, context: ssl.SSLContext) -> ssl.SSLContext:
        try:
            if self.authority:
                context.load_verify_locations(self.authority)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise InvalidInputError(
                "The files under [tls] can't be loaded; give PEM files, with an unencrypted key."
            ) from error
        return context
