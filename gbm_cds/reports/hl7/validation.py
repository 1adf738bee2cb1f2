"""Conformance of outgoing messages to HL7 v2.5.1, by hl7apy's definitions."""

from collections.abc import Sequence

from hl7apy.parser import parse_message
from hl7apy.v2_5_1 import DATATYPES_STRUCTS

from gbm_cds.hl7.encoding import Component

VERSION = "2.5.1"


def fit_to_datatype(components: Sequence[Component], datatype: str) -> tuple[Component, ...]:
    """Drop the components and subcomponents that `datatype` lacks, such as those that a later HL7 version added."""
    return tuple(
        component if isinstance(component, str) else tuple(component[: len(reference[1] or "1")])
        for component, (_, reference, *_) in zip(components, DATATYPES_STRUCTS[datatype], strict=False)
    )


def validate_message(segments: Sequence[str]) -> None:
    """Raise hl7apy's ValidationError unless `segments` have the structure and required fields of their message type.

    hl7apy takes milliseconds per segment, so of the OBX segments that fill the same fields only the shortest is parsed.
    """
    samples: dict[object, str] = {}
    for index, segment in enumerate(segments):
        fields = segment.split("|")
        key = (fields[2], *map(bool, fields)) if fields[0] == "OBX" else index
        samples[key] = min(samples.get(key, segment), segment, key=len)
    parse_message("".join(samples.values())).validate()
