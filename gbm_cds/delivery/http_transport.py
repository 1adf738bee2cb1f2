"""The base of the transports that use HTTP."""

import requests

from gbm_cds.config.settings import Destination, Settings
from gbm_cds.delivery.transport import Transport
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.network.http import create_http_session


class HttpTransport(Transport):
    def __init__(self, destination: Destination, settings: Settings) -> None:
        super().__init__(destination, settings)
        if not destination.url.startswith(("http://", "https://")):
            raise InvalidInputError(f"Destination {destination.name!r} needs a url that begins with http or https.")
        self.base_url = destination.url.rstrip("/")

    def open_session(self) -> requests.Session:
        return create_http_session(self.settings.tls, self.destination.authorization)
