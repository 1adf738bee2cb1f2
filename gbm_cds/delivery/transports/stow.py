"""STOW-RS to a DICOMweb server."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gbm_cds.delivery.http_transport import HttpTransport
from gbm_cds.dicom.stow import stow_files
from gbm_cds.domain.errors import DeliveryError
from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE
from gbm_cds.network.http_delivery import send_request


class StowTransport(HttpTransport):
    media_types = frozenset({DICOM_MEDIA_TYPE})

    def send_artifacts(self, paths: Sequence[Path]) -> Iterator[DeliveryError | None]:
        return stow_files(self.base_url, self.destination.authorization, self.settings.tls, paths)

    def check_connection(self) -> None:
        """Any response will do, since a server that only stores supports no query."""
        with self.open_session() as session:
            send_request(session, "OPTIONS", self.base_url)
