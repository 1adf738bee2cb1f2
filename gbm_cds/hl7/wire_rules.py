"""The part of a site's HL7 rules that receiving and parsing need."""

from typing import Protocol

from pydantic import PositiveFloat, PositiveInt

from gbm_cds.domain.record import Record


class MllpLimits(Record):
    message_bytes: PositiveInt = 16 * 2**20
    connections: PositiveInt = 64
    message_seconds: PositiveFloat = 60


class WireRules(Protocol):
    @property
    def limits(self) -> MllpLimits: ...

    def get_default_encoding(self, application: str, facility: str) -> str:
        """Return the codec of messages from this sender (MSH-3 and MSH-4) that declare none in MSH-18."""
        ...
