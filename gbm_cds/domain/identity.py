"""The one decision on whether two records describe the same patient."""

from collections.abc import Iterable

from gbm_cds.domain.patient import Patient
from gbm_cds.domain.record import Record


class IssuerRules(Record):
    default_issuer: str = ""
    issuer_aliases: dict[str, str] = {}

    def normalise_issuer(self, issuer: str) -> str:
        """Return the one name by which issuer is compared, whichever of its names a message or an image gives."""
        name = (issuer or self.default_issuer).upper()
        aliases = self.issuer_aliases.items()
        return next((canonical.upper() for alias, canonical in aliases if alias.upper() == name), name)


def is_same_patient(first: Patient, second: Patient, rules: IssuerRules, namesakes: Iterable[Patient] = ()) -> bool:
    """Return whether ID and issuer match, and birth date and sex don't disagree.

    An ID without an issuer matches the same ID with one, unless `namesakes`, the other records at hand, show that a
    second issuer uses the ID too.
    """
    if first.id != second.id or first.find_demographic_conflict(second):
        return False
    issuers = {rules.normalise_issuer(patient.issuer) for patient in (first, second)}
    if len(issuers) > 1 and "" in issuers:
        issuers |= {rules.normalise_issuer(patient.issuer) for patient in namesakes if patient.id == first.id}
    return len(issuers - {""}) < 2
