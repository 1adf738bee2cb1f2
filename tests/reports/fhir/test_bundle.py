"""Bundles are posted to a server that validates them against the R4 structure definitions."""

import json
import secrets
from datetime import UTC, date, datetime

import pytest
import requests

from gbm_cds.config.settings import Settings
from gbm_cds.delivery.transports import create_transports
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.domain.errors import DeliveryError, DeliveryRefusedError, PeerUnreachableError
from gbm_cds.domain.findings import Finding, Report
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.review import Review
from gbm_cds.reports.fhir.bundle import FhirBundleBuilder
from gbm_cds.reports.fhir.patient_reference import build_patient_reference
from tests.support.fhir import start_fhir_server
from tests.support.ports import find_free_port

SYSTEM = "https://hospital.example.org/mrn"
NOW = datetime(2026, 3, 10, tzinfo=UTC)
VOLUME = Finding(name="tumour_volume", title="Volume", unit="mL", section="measurement", value=31.25, interval=(25, 39))
SURVIVAL = Finding(name="survival_1_year", title="Alive at 1 year", unit="probability", value=0.62, interval=(0.5, 0.7))
RESPONSE = Finding(name="response_category", title="Response", unit="category", value="baseline", label="Baseline")
ABSTENTION = Finding(name="cavity_volume", title="Cavity", unit="mL", abstained="No contrast.\x0b")
REPORT = Report(
    patient_id="SIM1",
    issuer="GENERAL",
    study_uid="2.25.1",
    study_date=date(2026, 3, 1),
    issued_at=NOW,
    moment=AssessmentTime(today=NOW.date()),
    findings=(VOLUME, SURVIVAL, RESPONSE, ABSTENTION),
)
CHART = Chart(patient=Patient(id="SIM1"))


def create_transport(url):
    return create_transports(Settings(destination=[{"name": "fhir", "transport": "fhir", "url": url}]))["fhir"]


@pytest.fixture(scope="module")
def server_url():
    with start_fhir_server() as url:
        yield url


class FhirChain:
    """The reports on one study of a new patient, each sent twice as after a lost response."""

    def __init__(self, url, directory):
        self.url, self.path, self.bundles, self.patient_id = url, directory / "bundle.json", [], secrets.token_hex(4)
        patient = {"resourceType": "Patient", "identifier": [{"system": SYSTEM, "value": self.patient_id}]}
        self.subject = f"Patient/{requests.post(f'{url}/Patient', json=patient, timeout=60).json()['id']}"

    def write_report(self, **changes):
        report = REPORT.model_copy(update={"patient_id": self.patient_id} | changes)
        builder = FhirBundleBuilder(report, CHART, self.patient_id, {"general": SYSTEM})
        self.bundles.append(builder.write_bundle("Summary", b"%PDF", self.bundles))
        self.path.write_bytes(self.bundles[-1])

    def send_bundle(self):
        return [*create_transport(self.url).send_artifacts([self.path] * 2)]

    def send_report(self, **changes):
        """Return the patient's resources on the server, by type and code."""
        self.write_report(**changes)
        assert self.send_bundle() == [None, None]
        resources = [
            entry["resource"]
            for name in ("DiagnosticReport", "Observation", "RiskAssessment")
            for entry in requests.get(f"{self.url}/{name}?subject={self.subject}", timeout=60).json()["entry"]
        ]
        by_key = {(resource["resourceType"], resource["code"]["coding"][0]["code"]): resource for resource in resources}
        assert len(by_key) == len(resources)
        return by_key


@pytest.fixture
def chain(server_url, tmp_path):
    return FhirChain(server_url, tmp_path)


@pytest.mark.slow
def test_a_report_is_filed_under_its_patient_with_values_risks_and_the_pdf(chain):
    create_transport(chain.url).check_connection()
    resources = chain.send_report()
    report, volume = resources["DiagnosticReport", "glioma_report"], resources["Observation", "tumour_volume"]
    assert (len(report["result"]), report["presentedForm"][0]["data"]) == (4, "JVBERg==")
    assert {"reference": f"Observation/{volume['id']}"} in report["result"]
    assert [item["valueQuantity"]["value"] for item in (volume, *volume["component"])] == [31.25, 25, 39]
    assert resources["RiskAssessment", "survival_1_year"]["prediction"][0]["probabilityDecimal"] == 62
    assert resources["Observation", "response_category"]["valueCodeableConcept"]["coding"][0]["code"] == "baseline"
    assert resources["Observation", "cavity_volume"]["dataAbsentReason"]["text"] == "Not given. No contrast."
    assert {resource["status"] for resource in resources.values()} == {"preliminary"}


@pytest.mark.slow
def test_a_reissue_amends_an_acceptance_finalises_and_a_withdrawal_retracts(chain):
    chain.send_report()
    chain.write_report(findings=(VOLUME,))  # superseded before it is sent
    resources = chain.send_report(findings=(VOLUME,))
    assert {name for (_, name), item in resources.items() if item["status"] == "amended"} == {
        "glioma_report",
        "tumour_volume",
    }
    assert [item["status"] for item in resources.values()].count("entered-in-error") == 4

    review = Review(reviewer="sim", reviewer_name="SIMULATED", organization="Test", reviewed_at=NOW, report_number=3)
    report = chain.send_report(review=review)["DiagnosticReport", "glioma_report"]
    assert (report["status"], report["resultsInterpreter"]) == ("final", [{"display": "SIMULATED"}])

    resources = chain.send_report(findings=(), withdrawn="Misfiled.")
    assert {item["status"] for item in resources.values()} == {"entered-in-error"}
    assert not any(item.keys() & {"valueQuantity", "prediction"} for item in resources.values())


@pytest.mark.slow
def test_an_invalid_bundle_or_an_unknown_patient_is_not_counted_as_delivered(chain):
    chain.write_report(patient_id="UNKNOWN")
    assert isinstance(chain.send_bundle()[0], DeliveryError)
    chain.write_report()
    bundle = json.loads(chain.bundles[-1])
    del bundle["entry"][1]["resource"]["status"]
    chain.path.write_text(json.dumps(bundle))
    assert isinstance(chain.send_bundle()[0], DeliveryRefusedError)
    with pytest.raises(DeliveryError, match="FHIR R4 server"):
        create_transport(f"{chain.url}/elsewhere").check_connection()


def test_a_server_that_is_down_is_unreachable_and_its_password_stays_out_of_the_error():
    with pytest.raises(PeerUnreachableError, match=r"^127.0.0.1 can't be reached \(ConnectionError\)$"):
        create_transport(f"http://user:secret@127.0.0.1:{find_free_port()}").check_connection()


@pytest.mark.parametrize(
    ("identifier", "expected"),
    [
        (("A|1,2&x", "", "", ("", "1.2.3", "ISO")), "Patient?identifier=urn%3Aoid%3A1.2.3%7CA%5C%7C1%5C%2C2%26x"),
        (("7", "", "", "GENERAL"), "Patient?identifier=urn%3Amrn%7C7"),
        (("7", "", "", "OTHER"), None),
    ],
)
def test_a_patient_is_linked_only_within_a_known_identifier_system(identifier, expected):
    chart = CHART.model_copy(update={"identifier": identifier})
    reference = build_patient_reference(REPORT, chart, {"GENERAL": "urn:mrn"})
    assert (reference.get("reference"), reference["identifier"]["value"]) == (expected, identifier[0])
