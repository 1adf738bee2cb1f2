"""The facts that an addendum or a correction puts in doubt."""

from collections.abc import Mapping
from dataclasses import dataclass

from gbm_cds.domain.facts import FactValue
from gbm_cds.patients.text_extraction.claims import Claim

UNKNOWN_VALUE = "another"


@dataclass(frozen=True)
class Invalidation:
    reason: str
    possible_values: Mapping[str, set[FactValue]]  # by fact, the values that it may now have

    def affects_claim(self, claim: Claim) -> bool:
        other_values = self.possible_values.get(claim.fact, set()) - {claim.value}
        # Any more exact diagnosis is still a diffuse glioma.
        return UNKNOWN_VALUE in other_values if claim.value == "diffuse_glioma" else bool(other_values)
