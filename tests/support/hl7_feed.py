"""Messages about a simulated patient, written as senders write them."""

from gbm_cds.config.site import Site
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.chart_builder import build_chart
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules

RULES = Site().load_rules("hl7", Hl7Rules)
PATIENT = Patient(id="SIM1", issuer="GENERAL")
GLIOBLASTOMA = "Glioblastoma, IDH-wildtype, CNS WHO grade 4"


def build_segment(name, **fields):
    """`line("OBX", f5="x")` puts x, as it is, in OBX-5."""
    numbered = {int(key[1:]): value for key, value in fields.items()}
    return "|".join([name, *(str(numbered.get(number, "")) for number in range(1, max(numbered) + 1))])


def build_pid(**fields):
    return build_segment(
        "PID", **{"f3": "SIM1^^^GENERAL^MR", "f5": "SIMULATED^Patient", "f7": "19600615", "f8": "F"} | fields
    )


def build_message(
    kind, *segments, sent="20260310120000", sender="LIS", control="M", processing="P", tail="2.5.1", person=None
):
    header = f"MSH|^~\\&|{sender}|GENERAL|CDS|GENERAL|{sent}||{kind}|{control}|{processing}|{tail}"
    return "\r".join([header, person or build_pid(), *segments, ""]).encode()


def build_obx(code, value, kind="TX", status="F", **fields):
    return build_segment("OBX", f1=1, f2=kind, f3=code, f5=value, f11=status, **fields)


def build_result(title, *observations, number="S26-1", taken="20260302", obr=None, **header):
    return build_message(
        "ORU^R01", build_segment("OBR", f1=1, f3=number, f4=title, f7=taken, **obr or {}), *observations, **header
    )


def build_narrative(code, text, status="F"):
    return [
        build_obx(code, text_line.replace("&", "\\T\\").replace("~", "\\R\\"), status=status)
        for text_line in text.split("\n")
    ]


def build_pathology_report(text=GLIOBLASTOMA, status="F", **details):
    return build_result(
        "SURG^Surgical pathology", *build_narrative("22637-3^Final diagnosis^LN", text, status), **details
    )


def build_mgmt_result(value, status="F", **details):
    name = "MGMT^MGMT promoter methylation^L"
    return build_result(name, build_obx(name, value, "ST", status), **{"number": "M26-7"} | details)


def build_order(indication, number="ACC1", control_code="NW", **header):
    request = build_segment("OBR", f1=1, f2=number, f4="MRB^MRI brain", f13=indication, f18=number)
    return build_message(
        "ORM^O01",
        build_segment("PV1", f2="O", f19="V5"),
        build_segment("ORC", f1=control_code, f2=number, f12="77^SIMULATED^Doctor"),
        request,
        **header,
    )


def build_note(text, number="D1", seen="20260305", event="T02", parent="", **header):
    txa = build_segment("TXA", f1=1, f2="PR", f4=seen, f12=number, f13=parent, f17="AU")
    return build_message(f"MDM^{event}", txa, *build_narrative("TEXT", text), **header)


def build_test_chart(*messages, rules=RULES, patient=PATIENT, imported=()):
    return build_chart(patient, messages, rules, imported)


def override_rules(**changes):
    return Hl7Rules.model_validate(dict(RULES) | changes)
