"""A year of messages about one simulated glioblastoma patient, and builders for pharmacy messages."""

from tests.support.hl7_feed import (
    build_message,
    build_mgmt_result,
    build_narrative,
    build_note,
    build_obx,
    build_pathology_report,
    build_result,
    build_segment,
)


def build_dated_note(day, text):
    return build_note(text, f"D{day}", day, sent=day)


def build_operative_note(day, text):
    txa = build_segment("TXA", f1=1, f2="OP", f4=day, f12=f"OP{day}", f17="AU")
    return build_message("MDM^T02", txa, *build_narrative("TEXT", text), sent=day)


def build_procedure(day, code, visit="V1"):
    segments = build_segment("PV1", f2="I", f19=visit), build_segment("PR1", f1=1, f3=code, f5=day)
    return build_message("ADT^A08", *segments, sent=day, sender="ADT")


def build_drug_order(day, number, drug, amount_mg="", frequency="", end="", control_code="NW", start=None, route="PO"):
    segments = (
        build_segment("ORC", f1=control_code, f2=number, f9=day),
        build_segment("RXE", f2=f"X^{drug}^L", f3=amount_mg, f5="mg"),
        build_segment("TQ1", f1=1, f3=frequency, f7=start or day, f8=end),
        build_segment("RXR", f1=route),
    )
    return build_message("RDE^O11", *segments, sent=day, sender="PHARM")


def build_order_control(day, number, control_code):
    return build_message("RDE^O11", build_segment("ORC", f1=control_code, f2=number, f9=day), sent=day, sender="PHARM")


def build_administration(given_at, drug, amount_mg, **fields):
    rxa = build_segment("RXA", f1=0, f2=1, f3=given_at, f5=f"X^{drug}^L", f6=amount_mg, f7="mg", **fields)
    return build_message("RAS^O17", "ORC|RE|A1", rxa, sent=given_at + ("59" if "f21" in fields else ""), sender="MAR")


def build_blood_count(number, **header):
    tests = ("WBC^Leukocytes", "HGB^Haemoglobin", "PLT^Platelets")
    observations = (build_obx(test, number % 400 + index, "NM") for index, test in enumerate(tests))
    return build_result("CBC^Blood count", *observations, number=f"H{number}", control=f"H{number}", **header)


YEAR_OF_MESSAGES = [
    build_operative_note("20260302", "Pre-operative KPS 90.\nGross total resection was achieved."),
    build_procedure("20260302", "61510^^C4"),
    build_pathology_report(),
    build_mgmt_result("Methylated", number="S26-1"),
    build_drug_order("20260303", "RX1", "dexamethasone 4 mg tablet", 4, "BID"),
    build_order_control("20260316", "RX1", "DC"),
    build_dated_note("20260401", "Started radiotherapy with concurrent temozolomide on 2026-03-30. KPS 80."),
    build_dated_note("20260512", "Completed radiotherapy on 8 May 2026, 60 Gy in 30 fractions."),
    build_drug_order("20260608", "RX2", "temozolomide 140 mg capsule", 280, "QD", end="20260612"),
    build_dated_note("20260720", "She continues on adjuvant temozolomide. KPS 80. No evidence of progression."),
    build_blood_count(1, sent="20260721"),
    build_dated_note(
        "20260928",
        "Tumor progression on 2026-09-24.\nTemozolomide was stopped on 2026-09-24.\nDexamethasone 4 mg daily. KPS 70.",
    ),
    build_operative_note("20261012", "Extent of resection: subtotal."),
    build_pathology_report("Recurrent glioblastoma, WHO grade 4.", number="S26-9", taken="20261012", sent="20261016"),
    build_mgmt_result("Unmethylated", number="S26-9", taken="20261012", sent="20261020"),
    build_drug_order("20261109", "RX3", "lomustine 40 mg capsule", 160, "Q6W"),
    build_administration("202611161000", "bevacizumab", 700),
    build_administration("202611301000", "bevacizumab", 700),
    build_dated_note("20261221", "Remains on bevacizumab. Dexamethasone reduced from 4 mg to 2 mg daily. KPS 60."),
]
