"""The interface of a kind of destination."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from gbm_cds.config.settings import Destination, Settings
from gbm_cds.domain.errors import DeliveryError


class Transport(ABC):
    """Sends artifacts to one destination. A subclass in `delivery/transports` is selected by its module's name.

    The constructor raises `InvalidInputError` if `destination` lacks a key that the transport needs. The methods may
    run on several threads at once.
    """

    media_types: ClassVar[frozenset[str]]
    # Whether a later artifact replaces an earlier one at the destination, so that the order of arrival matters.
    is_ordered: ClassVar[bool] = False

    def __init__(self, destination: Destination, settings: Settings) -> None:
        self.destination, self.settings = destination, settings

    @abstractmethod
    def send_artifacts(self, paths: Sequence[Path]) -> Iterator[DeliveryError | None]:
        """Yield, for each of `paths` in turn, None once the destination has confirmed it, or else the error.

        An error may also be raised, which leaves the remaining paths for a later call. `DeliveryRefusedError` means
        that the destination declined the artifact, `PeerUnreachableError` that nothing can be sent, and any other
        `DeliveryError` that the artifact may have arrived.
        """

    @abstractmethod
    def check_connection(self) -> None:
        """Raise `DeliveryError` unless the destination responds. No patient data is sent."""
