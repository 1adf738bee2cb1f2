"""What one sentence says, before it is tied to a specimen and a time."""

from dataclasses import dataclass

from gbm_cds.domain.facts import FactValue


@dataclass(frozen=True)
class Claim:
    fact: str
    value: FactValue
    rule: str  # the key under `wording` in the rules
    method: str = ""
    recurrent: bool = False  # of a diagnosis
    when: str = ""  # only if the sentence gives a date


class AmbiguousTextError(Exception):
    """A sentence can't be read with confidence. The argument says why."""
