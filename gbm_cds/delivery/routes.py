"""Which destination gets which artifacts of a report."""

from collections.abc import Sequence, Set

from gbm_cds.config.settings import Destination, Settings
from gbm_cds.delivery.transports import get_transport_class
from gbm_cds.domain.issued_report import Artifact, IssuedReport
from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE
from gbm_cds.store.deliveries import DeliveryRow

type Routes = dict[str, list[str]]  # files by destination name


def get_routes(issued_report: IssuedReport, settings: Settings, kinds: Set[str]) -> Routes:
    """Return the files of `issued_report` by destination name. `kinds` are the study's analysis kinds."""
    return {
        destination.name: _select_files(issued_report, destination, settings)
        for destination in _list_destinations(settings, kinds)
        if issued_report.report.review or destination.name not in settings.hold_for_review
    }


def list_held_destinations(settings: Settings, kinds: Set[str]) -> list[str]:
    """Return the names of the destinations that get a study with analysis `kinds` only after a reviewer accepts it."""
    names = (destination.name for destination in _list_destinations(settings, kinds))
    return [name for name in names if name in settings.hold_for_review]


def get_withdrawal_routes(
    withdrawal: IssuedReport, chain: Sequence[IssuedReport], deliveries: Sequence[DeliveryRow]
) -> Routes:
    """Route `withdrawal` to the destinations of `deliveries`, in the media types that each got of the `chain`.

    The settings play no part, since they may have changed since the results were sent.
    """
    media_types = {
        file: artifact.media_type for item in chain for artifact in item.artifacts for file in artifact.files
    }
    sent_types = {(delivery.destination, media_types[delivery.file]) for delivery in deliveries}
    return {
        name: [
            file
            for artifact in withdrawal.artifacts
            if (name, artifact.media_type) in sent_types
            for file in artifact.files
        ]
        for name in dict.fromkeys(delivery.destination for delivery in deliveries)
    }


def _list_destinations(settings: Settings, kinds: Set[str]) -> list[Destination]:
    return [
        destination for destination in settings.all_destinations if settings.deliver and destination.studies & kinds
    ]


def _select_files(issued_report: IssuedReport, destination: Destination, settings: Settings) -> list[str]:
    media_types = get_transport_class(destination).media_types
    return [
        file
        for artifact in issued_report.artifacts
        if artifact.media_type in media_types
        if _is_selected(artifact, destination, set(issued_report.optional_kinds) - settings.extra_results)
        for file in artifact.files
    ]


def _is_selected(artifact: Artifact, destination: Destination, omitted_kinds: Set[str]) -> bool:
    """`results` lists every DICOM kind that `destination` gets, but only adds to the kinds of other media types."""
    if destination.results is None:
        return artifact.kind not in omitted_kinds
    is_implied = artifact.media_type != DICOM_MEDIA_TYPE and artifact.kind not in omitted_kinds
    return is_implied or artifact.kind in destination.results
