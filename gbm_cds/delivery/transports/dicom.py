"""C-STORE to a DICOM peer."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gbm_cds.config.settings import Destination, Settings
from gbm_cds.delivery.transport import Transport
from gbm_cds.dicom.send import send_echo, store_files
from gbm_cds.domain.errors import DeliveryError, InvalidInputError
from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE


class DicomTransport(Transport):
    media_types = frozenset({DICOM_MEDIA_TYPE})

    def __init__(self, destination: Destination, settings: Settings) -> None:
        super().__init__(destination, settings)
        if not destination.peer:
            raise InvalidInputError(f'Destination {destination.name!r} needs peer = "AET@HOST:PORT".')
        self._peer = destination.peer

    def send_artifacts(self, paths: Sequence[Path]) -> Iterator[DeliveryError | None]:
        return store_files(self.settings.ae_title, self._peer, paths)

    def check_connection(self) -> None:
        send_echo(self.settings.ae_title, self._peer)
