"""The base of every type that is stored, or sent between processes."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable, validated on construction, and convertible to and from JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
