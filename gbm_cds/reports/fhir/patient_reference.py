"""The reference from a FHIR resource to its patient."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.findings import Report


def build_patient_reference(report: Report, chart: Chart, identifier_systems: Mapping[str, str]) -> dict[str, Any]:
    """Return a reference by the patient's current ID. `identifier_systems` maps an issuer to its system URI.

    With a known system the reference is conditional, so the server links exactly one Patient or rejects the
    transaction. Otherwise it is logical, since a search by the ID alone could match another issuer's patient.
    """
    patient_id, _, _, authority = (*chart.identifier, "", "", "", "")[:4]
    namespace, universal_id, id_type = (*([authority] if isinstance(authority, str) else authority), "", "")[:3]
    value = str(patient_id or report.patient_id)
    issuer = (namespace or universal_id) if chart.identifier else report.issuer
    systems = {name.casefold(): system for name, system in identifier_systems.items()}
    system = systems.get(issuer.casefold(), f"urn:oid:{universal_id}" if id_type == "ISO" else "")
    reference: dict[str, Any] = {"identifier": {"system": system, "value": value, "assigner": {"display": issuer}}}
    if system:
        reference["reference"] = f"Patient?identifier={_escape_token(system)}%7C{_escape_token(value)}"
    return reference


def _escape_token(text: str) -> str:
    """Escape the separators of FHIR search, and then encode `text` for a URL."""
    return quote(re.sub(r"([\\|,$])", r"\\\1", text), safe="")
