"""Corrections, cancellations and character sets, as HL7 v2 defines them."""

import pytest

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.patient import Patient
from gbm_cds.hl7.message import parse_message
from gbm_cds.reports.hl7.oru import write_oru
from tests.reports.hl7.test_oru import REPORT
from tests.support.hl7_feed import (
    GLIOBLASTOMA,
    RULES,
    build_message,
    build_narrative,
    build_obx,
    build_pathology_report,
    build_pid,
    build_result,
    build_segment,
    build_test_chart,
    override_rules,
)
from tests.support.requirements import require_shared_data

DISCHARGE = build_segment("PV1", f2="I", f19="V1", f36="20", f45="20260901")


@pytest.mark.parametrize(
    ("event", "visit", "pid_fields", "expected"),
    [
        ("A13", DISCHARGE, {}, set()),
        ("A13", build_segment("PV1", f19="V0"), {}, {"dead", "death_date"}),
        ("A13", DISCHARGE, {"f30": "Y"}, {"dead", "death_date"}),
        ("A08", "PV1|1", {"f29": '""', "f30": '""'}, set()),
        ("A08", "PV1|1", {"f29": '""', "f30": "Y"}, {"dead"}),
        ("A08", "PV1|1", {}, {"dead", "death_date"}),
    ],
)
def test_a_death_is_undone_by_cancelling_its_discharge_or_by_null_fields(event, visit, pid_fields, expected):
    update = build_message(f"ADT^{event}", visit, person=build_pid(**pid_fields), sent="20260903")
    chart = build_test_chart(build_message("ADT^A03", DISCHARGE, sent="20260902"), update)
    assert chart.values.keys() & {"dead", "death_date"} == expected


def build_variant(sub_id, gene, change, verdict, status="F"):
    values = {"48018-6": f"^{gene}", "48005-3": f"^{change}", "69548-6": verdict}
    return [build_obx(code, value, "CWE", status, f4=sub_id) for code, value in values.items()]


PRESENT, ABSENT = "LA9633-4", "LA9634-2"
VARIANTS = [*build_variant("2a", "IDH1", "p.R132H", PRESENT), *build_variant("2b", "BRAF", "p.V600E", PRESENT)]
LINES = [
    build_obx("V^Result", text, f4=sub_id)
    for sub_id, text in (("2a", "IDH1 R132H mutation detected."), ("2b", "BRAF V600E mutation detected."))
]


@pytest.mark.parametrize(
    ("original", "correction", "expected_braf"),
    [
        (VARIANTS, build_variant("2b", "BRAF", "p.V600E", ABSENT, "C"), "wildtype"),
        (VARIANTS, [build_obx("69548-6", ABSENT, "CWE", "C", f4="2b")], "wildtype"),
        (VARIANTS, build_variant("2b", "BRAF", "p.V600E", PRESENT, "D"), None),
        (LINES, [build_obx("V^Result", "BRAF V600E mutation not detected.", status="C", f4="2b")], "wildtype"),
        (LINES, [build_obx("V^Result", "", status="W", f4="2b")], None),
    ],
)
def test_a_correction_replaces_only_its_own_sub_id(original, correction, expected_braf):
    messages = build_result("NGS", *original), build_result("NGS", *correction, sent="20260320")
    values = build_test_chart(build_pathology_report("Astrocytoma"), *messages).values
    assert (values.get("idh"), values.get("braf_v600e")) == ("mutant", expected_braf)


def test_a_narrative_that_is_sent_again_from_its_first_line_replaces_all_its_lines():
    def build_report(*lines, **details):
        observations = (build_obx("22637-3", text, f4=number) for number, text in enumerate(lines, 1))
        return build_result("SURG^Surgical pathology", *observations, **details)

    chart = build_test_chart(build_report("Brain, biopsy:", GLIOBLASTOMA), build_report("Gliosis.", sent="20260320"))
    assert chart.values == {"sex": "female"}


def build_document(event, number, completion, text="", sent="20260310"):
    txa = build_segment("TXA", f1=1, f2="SP", f4="20260302", f12=number, f17=completion)
    return build_message(f"MDM^{event}", txa, *(build_narrative("22637-3", text) if text else ()), sent=sent)


@pytest.mark.parametrize("number", ["555", "^^555"])
def test_a_status_change_finalises_its_own_document_and_a_cancellation_withdraws_it(number):
    draft = build_document("T02", number, "PA", GLIOBLASTOMA)
    updates = [("T03", f"{number}0"), ("T03", number), ("T11", number)]
    charts = [build_test_chart(draft, build_document(*update, "AU", sent="20260311")) for update in updates]
    statuses = [chart.facts["idh"].status if "idh" in chart.facts else None for chart in charts]
    assert statuses == ["preliminary", "final", None]


@pytest.mark.parametrize("name", ["iso_8859_1.hl7", "windows_1252.hl7"])
def test_a_character_set_may_go_by_its_iana_name(name):
    raw = (require_shared_data("../regression-inputs/hl7_charset_alias") / name).read_bytes()
    chart = build_test_chart(raw, patient=Patient(id="P1"))
    values = chart.values
    assert (chart.name[0], values["diagnosis"], values["grade"], values["idh"]) == (
        "MÜLLER",
        "glioblastoma",
        4,
        "wildtype",
    )


def test_an_undeclared_character_set_is_the_configured_one_and_is_never_guessed():
    raw = build_message("ADT^A08", person=build_pid(f5="SIMULATED^Müller")).decode().encode("cp1252")
    with pytest.raises(InvalidInputError, match="not valid utf-8; name its character set"):
        parse_message(raw, RULES)
    for rules in (override_rules(encoding="cp1252"), override_rules(senders=[{"encoding": "latin-1"}])):
        assert build_test_chart(raw, rules=rules).name == ("SIMULATED", "Müller")


@pytest.mark.parametrize("declared", ["base64", "utf-16", "unicode_escape", "EBCDIC"])
def test_a_codec_that_is_no_character_set_for_hl7_is_refused(declared):
    with pytest.raises(InvalidInputError, match="not supported"):
        parse_message(build_message("ADT^A08", person=build_pid(f5="Müller"), tail=f"2.5.1||||||{declared}"), RULES)


def test_an_issuer_that_is_an_oid_is_kept_for_the_report_as_it_came():
    raw = build_pathology_report(person=build_pid(f3="1^^^&1.2.840.99&ISO^MR"))
    chart = build_test_chart(raw, patient=Patient(id="1"))
    assert (chart.patient.issuer, chart.values["idh"]) == ("1.2.840.99", "wildtype")
    assert b"\rPID|1||1^^^&1.2.840.99&ISO^MR|" in write_oru(REPORT, chart, "Summary", "C1")
