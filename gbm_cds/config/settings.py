"""The schema of `dicom_conf/settings.toml`, which explains each key."""

from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    IPvAnyAddress,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from gbm_cds.config.ldap import LdapSettings
from gbm_cds.config.site import SETTINGS_FILE, Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.record import Record
from gbm_cds.domain.validation import describe_validation_error
from gbm_cds.network.peers import AeTitle, DicomPeer, Peer
from gbm_cds.network.tls import TlsSettings


class WaitSettings(Record):
    quiet_seconds: NonNegativeFloat = 4
    open_association_seconds: NonNegativeFloat = 30
    incomplete_seconds: NonNegativeFloat = 300
    chart_quiet_seconds: NonNegativeFloat = 2
    mri_seconds: PositiveFloat = 600
    slide_seconds: PositiveFloat = 7200
    silent_feed_minutes: PositiveFloat = 120


class PriorStudySettings(Record):
    retrieve: Literal["get", "move", "off"] = "get"
    most: PositiveInt = 8
    url: str = Field(default="", pattern=r"^(https?://\S+)?$")  # for QIDO-RS and WADO-RS, in place of `pacs`
    authorization: str = ""

    @property
    def uses_move(self) -> bool:
        return self.retrieve == "move" and not self.url


class CatchUpSettings(Record):
    days: int = Field(default=30, ge=0, le=365)


class CommitmentSettings(Record):
    archives: frozenset[str] = frozenset()
    requesters: tuple[DicomPeer, ...] = ()


class StorageSettings(Record):
    least_free_gb: NonNegativeFloat = 2
    largest_object_gb: PositiveFloat = 32
    keep_images_days: NonNegativeFloat = 30
    keep_other_messages_days: NonNegativeFloat = 90


class Destination(Record):
    """A system that gets results. `transport` names a module in `delivery/transports`, which reads the other keys."""

    name: str = Field(pattern=r"^[\w-]+$")
    transport: str = ""
    peer: DicomPeer | None = None
    url: str = Field(default="", pattern=r"^([a-z]+://\S+)?$")
    authorization: str = ""
    options: dict[str, str] = {}  # for a transport that needs more than an address
    studies: frozenset[Literal["mri", "slide"]] = frozenset({"mri", "slide"})
    results: frozenset[str] | None = None  # kinds of output; None for the default ones and `extra_results`

    @model_validator(mode="after")
    def _validate_address(self) -> Self:
        if not self.transport and bool(self.peer) == bool(self.url):
            raise ValueError("a destination needs either a peer or a url")
        return self

    @property
    def transport_name(self) -> str:
        """`transport`, or by default the one that the address implies."""
        return self.transport or ("dicom" if self.peer else "mllp" if self.url.startswith("mllp:") else "stow")

    @property
    def address(self) -> str:
        """For display. Of a URL only the host and port, since the rest may hold a password."""
        return str(self.peer or urlsplit(self.url).netloc.rpartition("@")[2] or self.transport_name)


class Settings(Record):
    pacs: DicomPeer | None = None
    ehr: Peer | None = None
    ehr_application: str = ""
    ehr_facility: str = ""
    organization: str = Field("", pattern=r"^[^\x00-\x1f\\]{0,64}$")
    ehr_pdf: bool = True
    fhir_identifier_systems: dict[str, str] = {}
    deliver: bool = True
    extra_results: frozenset[str] = frozenset()
    hold_for_review: frozenset[str] = frozenset()
    include_shadow: bool = False
    ae_title: AeTitle = "GBM_CDS"
    # Port 0 binds an ephemeral port.
    dicom_port: int = Field(11112, ge=0, le=65535)
    hl7_port: int = Field(2575, ge=0, le=65535)
    web_port: int = Field(8080, ge=0, le=65535)
    stow_port: int | None = Field(None, ge=0, le=65535)
    listen: IPvAnyAddress = Field("127.0.0.1", validate_default=True)
    allowed_hosts: frozenset[IPvAnyAddress] = frozenset()
    database: str = ""
    cluster: str = ""
    destination: tuple[Destination, ...] = ()
    tls: TlsSettings = TlsSettings()
    ldap: LdapSettings | None = None
    wait: WaitSettings = WaitSettings()
    earlier_studies: PriorStudySettings = PriorStudySettings()
    catch_up: CatchUpSettings = CatchUpSettings()
    commitment: CommitmentSettings = CommitmentSettings()
    storage: StorageSettings = StorageSettings()

    @model_validator(mode="after")
    def _validate_destination_names(self) -> Self:
        names = ["pacs", "ehr", *(destination.name for destination in self.destination)]
        if len(set(names)) < len(names):
            raise ValueError("each destination needs a name of its own, other than pacs and ehr")
        for key, listed_names in (("tls.peers", self.tls.peers), ("hold_for_review", self.hold_for_review)):
            if unknown := listed_names - set(names):
                raise ValueError(f"{key} names {min(unknown)!r}, which is no destination")
        return self

    @model_validator(mode="after")
    def _validate_committing_archives(self) -> Self:
        dimse_names = {"pacs", *(archive.name for archive in self.destination if archive.peer)}
        if unknown := self.commitment.archives - dimse_names:
            raise ValueError(f"commitment.archives names {min(unknown)!r}, which is no destination with a `peer`")
        return self

    @property
    def has_archive_source(self) -> bool:
        return bool(self.pacs or self.earlier_studies.url)

    @property
    def committing_archives(self) -> dict[str, DicomPeer]:
        peers = {archive.name: archive.peer for archive in self.archives if archive.peer}
        return {name: peer for name, peer in peers.items() if name in self.commitment.archives}

    @property
    def commitment_requesters(self) -> list[DicomPeer]:
        """The peers to which we can call back. Those of `commitment.requesters` use TLS if our listener does."""
        tls = self.tls if "dicom" in self.tls.listeners | self.tls.client_certificates else None
        return [
            *(archive.peer for archive in self.archives if archive.peer),
            *(peer.model_copy(update={"tls": tls}) for peer in self.commitment.requesters),
        ]

    @property
    def archives(self) -> tuple[Destination, ...]:
        """The destinations that get DICOM objects."""
        return tuple(item for item in self.all_destinations if item.transport_name in ("dicom", "stow"))

    @property
    def all_destinations(self) -> tuple[Destination, ...]:
        pacs = [Destination(name="pacs", peer=self.pacs)] if self.pacs else []
        ehr = [Destination(name="ehr", url=f"mllp://{self.ehr}")] if self.ehr else []
        return (*pacs, *self.destination, *ehr)

    @property
    def requested_results(self) -> frozenset[str]:
        return self.extra_results.union(*(destination.results or () for destination in self.destination))

    @property
    def has_fhir_destination(self) -> bool:
        return any(destination.transport == "fhir" for destination in self.destination)


def load_settings(site: Site, **options: Any) -> Settings:
    """Load the settings of `site`; `options` that are not None override the file."""
    file_settings = site.load_toml(SETTINGS_FILE, Settings)
    try:
        settings = Settings(
            **dict(file_settings) | {name: value for name, value in options.items() if value is not None}
        )
    except ValidationError as error:
        raise InvalidInputError(f"Among the options, {describe_validation_error(error)}") from error
    files = {name: (site.root or Path()) / path for name, path in settings.tls if isinstance(path, Path)}
    tls = settings.tls.model_copy(update=files)

    def apply_tls(name: str, peer: Peer | None) -> Peer | None:
        return peer.model_copy(update={"tls": tls}) if peer and name in tls.peers else peer

    destinations = tuple(
        destination.model_copy(update={"peer": apply_tls(destination.name, destination.peer)})
        for destination in settings.destination
    )
    peers = {
        "pacs": apply_tls("pacs", settings.pacs),
        "ehr": apply_tls("ehr", settings.ehr),
        "destination": destinations,
    }
    return settings.model_copy(update={"tls": tls, **peers})
