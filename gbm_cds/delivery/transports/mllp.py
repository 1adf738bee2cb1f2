"""HL7 v2 messages over MLLP."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from gbm_cds.config.settings import Destination, Settings
from gbm_cds.delivery.transport import Transport
from gbm_cds.domain.errors import DeliveryError, InvalidInputError
from gbm_cds.domain.media_types import HL7_MEDIA_TYPE
from gbm_cds.hl7.client import open_connection, send_message
from gbm_cds.network.peers import Peer

ACK_TIMEOUT_SECONDS = 30
CHECK_TIMEOUT_SECONDS = 10


class MllpTransport(Transport):
    media_types = frozenset({HL7_MEDIA_TYPE})
    is_ordered = True

    def __init__(self, destination: Destination, settings: Settings) -> None:
        super().__init__(destination, settings)
        try:
            self._peer = Peer.model_validate(destination.url.removeprefix("mllp://"))
        except ValidationError as error:
            raise InvalidInputError(f'Destination {destination.name!r} needs url = "mllp://HOST:PORT".') from error
        self._tls = settings.tls.create_client_context() if destination.name in settings.tls.peers else None

    def send_artifacts(self, paths: Sequence[Path]) -> Iterator[DeliveryError | None]:
        for path in paths:
            send_message(self._peer.host, self._peer.port, path.read_bytes(), ACK_TIMEOUT_SECONDS, self._tls)
            yield None

    def check_connection(self) -> None:
        open_connection(self._peer.host, self._peer.port, CHECK_TIMEOUT_SECONDS, self._tls).close()
