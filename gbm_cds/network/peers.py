"""Configured network peers, and address checks."""

import re
from collections.abc import Set
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated, Any, ClassVar

from pydantic import Field, model_validator

from gbm_cds.domain.record import Record
from gbm_cds.network.tls import TlsSettings

Address = IPv4Address | IPv6Address
AeTitle = Annotated[str, Field(pattern=r"^[!-\[\]-~][ -\[\]-~]{0,15}$")]


class Peer(Record):
    FORM: ClassVar[str] = "HOST:PORT"
    PATTERN: ClassVar[str] = r"(?P<host>[^@\s]+):(?P<port>\d+)"

    host: str
    port: int = Field(ge=1, le=65535)
    tls: TlsSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _parse_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if not (match := re.fullmatch(cls.PATTERN, value.strip())):
            raise ValueError(f"write it as {cls.FORM}, not {value!r}")
        return match.groupdict()

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class DicomPeer(Peer):
    FORM: ClassVar[str] = "AET@HOST:PORT"
    PATTERN: ClassVar[str] = r"(?P<ae_title>.+)@" + Peer.PATTERN

    ae_title: AeTitle

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}:{self.port}"


def parse_address(host: str) -> Address:
    """An IPv4 client of an IPv6 listener is known by its IPv4 address."""
    address = ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    try:
        return parse_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_host_allowed(host: str, allowed: Set[Address]) -> bool:
    address = parse_address(host)
    return address.is_loopback or address in allowed
