"""What the EHR may already hold under a report's filler number."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gbm_cds.hl7.message import Hl7Segment, find_segment

type ObservationKey = tuple[str, str]  # the identifier in OBX-3, and OBX-4


@dataclass(frozen=True)
class OrderHistory:
    """`observations` holds the last OBX of each key that was sent with a value; `was_final` follows an acceptance."""

    filler_number: str
    observations: dict[ObservationKey, Hl7Segment] = field(default_factory=dict)
    was_final: bool = False


def parse_order_history(filler_number: str, earlier_messages: Iterable[bytes]) -> OrderHistory:
    """Collect the ORUs with `filler_number` among `earlier_messages`, which are oldest first.

    All of them count, since the message that deleted an observation may have been superseded before it was sent.
    """
    observations: dict[ObservationKey, Hl7Segment] = {}
    was_final = False
    for raw in earlier_messages:
        segments = [Hl7Segment(line, encoding="utf-8") for line in raw.decode().split("\r")]
        request = find_segment(segments, "OBR")
        if request.get_text(3) == filler_number:
            was_final |= request.get_text(25) == "F"
            observations |= {
                (segment.get_text(3), segment.get_text(4)): segment
                for segment in segments
                if segment.name == "OBX" and segment.get_text(11) not in ("D", "W")
            }
    return OrderHistory(filler_number, observations, was_final)
