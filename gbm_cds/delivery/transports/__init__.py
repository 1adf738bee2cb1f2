"""One module for each kind of destination. The module's name is the value of a destination's `transport` key."""

from gbm_cds.config.settings import Destination, Settings
from gbm_cds.delivery.transport import Transport
from gbm_cds.domain.discovery import find_subclasses
from gbm_cds.domain.errors import InvalidInputError


def get_transport_class(destination: Destination) -> type[Transport]:
    classes = {
        subclass.__module__.rpartition(".")[2]: subclass
        for subclass in find_subclasses(__name__, Transport)  # type: ignore[type-abstract]
    }
    if destination.transport_name not in classes:
        raise InvalidInputError(
            f"Destination {destination.name!r} has transport = {destination.transport_name!r}; "
            f"choose one of {', '.join(classes)}."
        )
    return classes[destination.transport_name]


def create_transports(settings: Settings) -> dict[str, Transport]:
    """Return the transport of each destination in `settings`, by the destination's name."""
    return {
        destination.name: get_transport_class(destination)(destination, settings)
        for destination in settings.all_destinations
    }
