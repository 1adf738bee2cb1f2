"""A report as a FHIR R4 transaction: a DiagnosticReport with its Observations, RiskAssessments and PDF."""

import json
import re
import uuid
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.codes import PRIVATE_SCHEME, PRODUCT, REPORT_TITLE, UCUM_CODES, derive_uid
from gbm_cds.domain.findings import Finding, Report
from gbm_cds.domain.formatting import format_estimate, format_finding_title
from gbm_cds.domain.person_names import format_person_name
from gbm_cds.reports.fhir.patient_reference import build_patient_reference

type Element = dict[str, Any]

CODE_SYSTEM = f"urn:oid:{derive_uid(PRIVATE_SCHEME)}"
ORDER_SYSTEM = f"urn:oid:{derive_uid('order number')}"
_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
_STANDARD_SYSTEMS = {"SCT": "http://snomed.info/sct", "LN": "http://loinc.org"}
# Restricted, not for disclosure to the patient, and asserted by a device.
_SECURITY_LABELS = [
    {"system": f"{_TERMINOLOGY}/v3-Confidentiality", "code": "R"},
    {"system": f"{_TERMINOLOGY}/v3-ActCode", "code": "NOPAT"},
    {"system": f"{_TERMINOLOGY}/v3-ObservationValue", "code": "DEVAST"},
]
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # not allowed in a FHIR string


@dataclass(frozen=True)
class FhirBundleBuilder:
    """Resource IDs derive from `order_number`, so a retry or a reissue updates the same resources."""

    report: Report
    chart: Chart
    order_number: str
    identifier_systems: Mapping[str, str]

    def write_bundle(self, summary: str, pdf: bytes, earlier_bundles: Iterable[bytes] = ()) -> bytes:
        """Return the transaction as JSON. It retracts each resource of this order that only `earlier_bundles` have."""
        earlier_resources = self._collect_earlier_resources(earlier_bundles)
        status = self._get_status(is_reissue=bool(earlier_resources))
        resources = [
            resource for finding in self.report.findings for resource in self._build_resources(finding, status)
        ]
        resources.insert(0, self._build_diagnostic_report(status, summary, pdf, resources))
        current_ids = {resource["id"] for resource in resources}
        resources += [
            {name: earlier[name] for name in ("resourceType", "id", "meta", "identifier", "code", "subject")}
            | {"status": "entered-in-error"}
            for resource_id, earlier in earlier_resources.items()
            if resource_id not in current_ids
        ]
        entries = [
            {"resource": resource, "request": {"method": "PUT", "url": _get_url(resource)}} for resource in resources
        ]
        bundle = {"resourceType": "Bundle", "type": "transaction", "entry": entries}
        return json.dumps(_clean_element(bundle)).encode()

    def _collect_earlier_resources(self, earlier_bundles: Iterable[bytes]) -> dict[str, Element]:
        resources = (entry["resource"] for bundle in earlier_bundles for entry in json.loads(bundle)["entry"])
        return {
            resource["id"]: resource
            for resource in resources
            if resource["identifier"][0]["value"].partition("/")[0] == self.order_number
        }

    def _get_status(self, is_reissue: bool) -> str:
        if self.report.withdrawn:
            return "entered-in-error"
        if self.report.review:
            return "final"
        return "amended" if is_reissue else "preliminary"

    def _build_base(self, resource_type: str, name: str, code: Element, status: str) -> Element:
        identifier = f"{self.order_number}/{name}" if name else self.order_number
        return {
            "resourceType": resource_type,
            "id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{PRODUCT}|{resource_type}|{identifier}")),
            "meta": {"security": _SECURITY_LABELS},
            "identifier": [{"system": ORDER_SYSTEM, "value": identifier}],
            "status": status,
            "code": code,
            "subject": build_patient_reference(self.report, self.chart, self.identifier_systems),
        }

    def _build_diagnostic_report(self, status: str, summary: str, pdf: bytes, results: Iterable[Element]) -> Element:
        report = self.report
        resource = self._build_base("DiagnosticReport", "", _build_concept("glioma_report", REPORT_TITLE), status)
        reviewers = [{"display": format_person_name(report.review.reviewer_name)}] if report.review else []
        attachment = {
            "contentType": "application/pdf",
            "title": f"Report {report.number}",
            "data": b64encode(pdf).decode(),
        }
        return resource | {
            "effectiveDateTime": self._effective_date,
            "issued": report.issued_at.isoformat(),
            "resultsInterpreter": reviewers,
            "imagingStudy": [{"identifier": {"system": "urn:dicom:uid", "value": f"urn:oid:{report.study_uid}"}}],
            "result": [
                {"reference": _get_url(result)} for result in results if result["resourceType"] == "Observation"
            ],
            "conclusion": summary,
            "presentedForm": [attachment] if pdf else [],
        }

    def _build_resources(self, finding: Finding, status: str) -> Iterator[Element]:
        title = format_finding_title(finding)
        code, model = _build_concept(finding.name, title), finding.model
        if finding.code and finding.code.scheme in _STANDARD_SYSTEMS:
            code["coding"].append({"system": _STANDARD_SYSTEMS[finding.code.scheme], "code": finding.code.value})
        notes = (self.report.disclaimer, *finding.notes)
        provenance = {
            "method": {"text": model and f"{model.name} {model.version}. {model.performance}"},
            "note": [{"text": note} for note in notes],
        }
        observation = self._build_base("Observation", finding.name, code, status) | provenance
        times = {"effectiveDateTime": self._effective_date, "issued": self.report.issued_at.isoformat()}
        yield observation | times | _build_value(finding)
        if finding.section == "prognosis" and finding.unit == "probability" and finding.number is not None:
            prediction = {
                "outcome": code,
                "probabilityDecimal": round(100 * finding.number, 1),  # R4 defines it as a percentage
                "rationale": f"{title}: {format_estimate(finding)}",
            }
            yield (
                self._build_base("RiskAssessment", finding.name, code, status)
                | provenance
                | {
                    "occurrenceDateTime": self.report.issued_at.isoformat(),
                    "basis": [{"reference": _get_url(observation)}],
                    "prediction": [prediction],
                }
            )

    @property
    def _effective_date(self) -> str:
        return (self.report.study_date or self.report.issued_at).isoformat()


def _build_value(finding: Finding) -> Element:
    if finding.value is None:
        reason = {"system": f"{_TERMINOLOGY}/data-absent-reason", "code": "unknown"}
        return {"dataAbsentReason": {"coding": [reason], "text": f"Not given. {finding.abstained}"}}
    if isinstance(finding.value, str):
        return {"valueCodeableConcept": _build_concept(finding.value, format_estimate(finding))}
    unit = {
        "unit": finding.unit,
        "system": "http://unitsofmeasure.org",
        "code": UCUM_CODES.get(finding.unit, finding.unit),
    }
    # Not in referenceRange, which a viewer shows as the normal range.
    bounds = [
        {
            "code": _build_concept(f"{side}_95", f"{side.title()} 95% bound"),
            "valueQuantity": {"value": round(bound, 3), **unit},
        }
        for side, bound in zip(("lower", "upper"), finding.interval or (), strict=False)
    ]
    return {"valueQuantity": {"value": round(finding.value, 3), **unit}, "component": bounds}


def _build_concept(code: str, text: str) -> Element:
    return {"coding": [{"system": CODE_SYSTEM, "code": code}], "text": text}


def _get_url(resource: Element) -> str:
    return f"{resource['resourceType']}/{resource['id']}"


def _clean_element(element: Any) -> Any:
    """Return `element` without the empty members and control characters that FHIR forbids."""
    if isinstance(element, dict):
        members = {name: _clean_element(value) for name, value in element.items()}
        return {name: value for name, value in members.items() if value not in (None, "", [], {})}
    if isinstance(element, list):
        return [item for item in map(_clean_element, element) if item]
    return _CONTROL_CHARACTERS.sub(" ", element).strip() if isinstance(element, str) else element
