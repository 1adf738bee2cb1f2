import random
from datetime import UTC, date, datetime

import pytest

from gbm_cds.domain.analysis import Analysis, Case
from gbm_cds.domain.images import Study
from gbm_cds.domain.treatment_timeline import (
    DrugCourse,
    KarnofskyScore,
    RadiotherapyCourse,
    SteroidDose,
    Surgery,
    TreatmentTimeline,
)
from gbm_cds.patients.treatment import get_treatment_state_on
from gbm_cds.patients.treatment_timeline import build_treatment_timeline
from gbm_cds.pipeline.assessment import assess_case
from gbm_cds.reports.document.page import render_page
from gbm_cds.reports.document.summary import render_summary
from tests.reports.test_page import extract_page_texts
from tests.support.cases import CONFIGURATION
from tests.support.hl7_feed import build_message, build_order, build_pathology_report, build_test_chart
from tests.support.treatment_course import (
    YEAR_OF_MESSAGES,
    build_administration,
    build_dated_note,
    build_drug_order,
    build_operative_note,
    build_order_control,
    build_procedure,
)

EXPECTED_YEAR = TreatmentTimeline(
    surgeries=(Surgery(date="2026-03-02", extent="gross_total"), Surgery(date="2026-10-12", extent="subtotal")),
    radiotherapy_courses=(RadiotherapyCourse(start="2026-03-30", end="2026-05-08", dose_gy=60),),
    drug_courses=(
        DrugCourse(drug="temozolomide", start="2026-03-30", end="2026-09-24"),
        DrugCourse(drug="lomustine", start="2026-11-09", line=2),
        DrugCourse(drug="bevacizumab", start="2026-11-16", is_start_stated=False, line=2),
    ),
    steroid_doses=tuple(
        SteroidDose(date=day, dexamethasone_mg_per_day=dose_mg)
        for day, dose_mg in (("2026-03-03", 8), ("2026-03-17", 0), ("2026-09-28", 4), ("2026-12-21", 2))
    ),
    karnofsky_scores=tuple(
        KarnofskyScore(date=day, score=score)
        for day, score in (("2026-03-02", 90), ("2026-04-01", 80), ("2026-09-28", 70), ("2026-12-21", 60))
    ),
    progression_dates=("2026-09-24",),
)


def build_timeline(*messages):
    return build_treatment_timeline(build_test_chart(*messages))


def list_steroid_doses(*messages):
    return [(dose.date[5:], dose.dexamethasone_mg_per_day) for dose in build_timeline(*messages).steroid_doses]


@pytest.mark.parametrize("seed", range(3))
def test_a_year_of_messages_in_any_order_gives_the_timeline(seed):
    messages = random.Random(seed).sample(YEAR_OF_MESSAGES * 2, 2 * len(YEAR_OF_MESSAGES))
    assert build_timeline(*messages) == EXPECTED_YEAR


def test_the_summary_and_the_page_show_the_timeline_and_each_specimens_result():
    chart = build_test_chart(*YEAR_OF_MESSAGES)
    case = Case(analysis=Analysis(study=Study(uid="2.25.1", patient=chart.patient)), chart=chart)
    report = assess_case(case, CONFIGURATION.rules, datetime(2027, 1, 4, tzinfo=UTC))
    assert (report.timeline, report.facts["mgmt"], report.facts["karnofsky"]) == (EXPECTED_YEAR, "methylated", 90)
    summary = render_summary(report, CONFIGURATION.summary_template)
    assert "methylated (S26-1, 2026-03-02); MGMT promoter: unmethylated (S26-9, 2026-10-12)" in summary
    assert "Karnofsky score: 90 (at diagnosis)" in summary
    page_text = " ".join(extract_page_texts(render_page(report, chart, [], CONFIGURATION.page_template).pdf))
    for phrase in ("60 Gy, until 2026-05-08", "Bevacizumab (line 2)", "Dexamethasone 2 mg", "Karnofsky 60", "S26-9"):
        assert phrase in summary and phrase in page_text


def test_the_timeline_gives_the_dose_and_the_drugs_of_a_day():
    days = (date(2026, 3, 1), date(2026, 3, 16), date(2026, 9, 24), date(2026, 12, 1))
    assert [EXPECTED_YEAR.get_steroid_dose(day) for day in days] == [None, 8, 0, 4]
    assert [EXPECTED_YEAR.list_active_drugs(day) for day in days[2:]] == [
        ["temozolomide"],
        ["lomustine", "bevacizumab"],
    ]
    assert EXPECTED_YEAR.line_start_dates == ["2026-03-30", "2026-11-09"]


@pytest.mark.parametrize(
    ("code", "extent"), [("61510^^C4", None), ("61751", "biopsy"), ("00B00ZX^Excision of Brain, Diagnostic", "biopsy")]
)
def test_a_procedure_code_is_a_surgery(code, extent):
    assert build_timeline(build_procedure("20260302", code)).surgeries == (Surgery(date="2026-03-02", extent=extent),)


def test_a_procedure_code_starts_radiotherapy_and_another_organs_is_no_treatment():
    messages = build_procedure("20260330", "D0001ZZ"), build_procedure("20260101", "44140^Resection of colon", "V2")
    assert build_timeline(*messages) == TreatmentTimeline(radiotherapy_courses=[{"start": "2026-03-30"}])


def test_a_note_that_names_no_tumour_is_read_only_for_a_patient_with_a_glioma_and_no_second_tumour():
    note = build_dated_note("20260928", "Tumor progression on 2026-09-24.")
    melanoma = build_pathology_report("Skin, biopsy: Melanoma", number="S26-2")
    assert build_timeline(note).progression_dates == ()
    chart = build_test_chart(build_pathology_report(), melanoma, note)
    assert "recurrence_date" not in chart.facts and any("another tumour" in entry for entry in chart.review)


def test_an_operation_on_another_organ_is_no_resection_of_the_glioma():
    note = build_operative_note("20260801", "The colon was mobilised.\nGross total resection was achieved.")
    assert build_timeline(build_pathology_report(), note).surgeries == (Surgery(date="2026-03-02"),)


def test_orders_that_repeat_a_recurrence_add_no_progression():
    orders = (build_order("Recurrent glioblastoma", day, sent=day) for day in ("20260901", "20261201", "20270301"))
    assert build_timeline(build_pathology_report(), *orders).progression_dates == ("2026-09-01",)


def test_a_preoperative_score_in_a_later_note_is_dated_at_the_operation():
    note = build_dated_note("20260312", "Pre-operative KPS 90. KPS 70.")
    chart = build_test_chart(build_pathology_report(), note)
    scores = [(item.date, item.score) for item in build_treatment_timeline(chart).karnofsky_scores]
    assert (chart.values["karnofsky"], scores) == (90, [("2026-03-02", 90), ("2026-03-12", 70)])


def test_a_drug_that_is_resumed_after_a_progression_is_a_new_line_and_a_device_is_not():
    text = (
        "Temozolomide from 2025-03-30 to 2025-09-01. Started Optune on 2025-06-01. Tumour progression on 2026-02-01. "
        "Restarted temozolomide on 2026-02-10."
    )
    courses = build_timeline(build_dated_note("20260301", f"Glioblastoma. {text}")).drug_courses
    assert [(course.drug[:3], course.line) for course in courses] == [("tem", 1), ("tum", 1), ("tem", 2)]


def test_a_pharmacy_order_alone_makes_later_scans_treated():
    chart = build_test_chart(build_drug_order("20260608", "RX2", "vorasidenib", 40, "QD"))
    assert get_treatment_state_on(date(2026, 7, 1), chart) == "treated"


ORDER = build_drug_order("20260303", "RX1", "dexamethasone", 4, "BID")


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([ORDER, build_order_control("20260304", "RX1", "CA")], []),
        (
            [ORDER, build_drug_order("20260310", "RX1", "dexamethasone", 2, "BID", "", "XO", "20260303")],
            [("03-03", 8), ("03-10", 4)],
        ),
        ([ORDER, build_drug_order("20260303", "RX2", "dexamethasone", 2, "QHS")], [("03-03", 10)]),
        ([build_drug_order("20260303", "RX1", "prednisolone", 20, "QD", "20260309")], [("03-03", 3), ("03-10", 0)]),
        ([build_message("RDE^O11", "ORC|NW|RX1", "RXE|^TID^^20260303|X^Dexamethasone|2||mg")], [("03-03", 6)]),
        ([build_drug_order("20260303", "RX1", "dexamethasone", 1, "QID", route="OP^Ophthalmic")], []),
        ([build_drug_order("20260303", "RX1", "dexamethasone", 10, "ONCE")], []),
        ([build_drug_order("20260303", "RX1", "dexamethasone", 4, "Q6H^PRN")], []),
    ],
)
def test_the_steroid_dose_follows_the_orders(messages, expected):
    assert list_steroid_doses(*messages) == expected


def test_administrations_give_the_dose_of_whole_days_without_those_refused_or_deleted():
    times = [f"2026030{day}{hour}00" for day in (3, 4, 5) for hour in ("08", "20")]
    given = [build_administration(time, "dexamethasone", 4) for time in times]
    refused = build_administration("202603041200", "dexamethasone", 4, f20="RE")
    assert list_steroid_doses(*given, refused) == [("03-04", 8)]
    assert list_steroid_doses(*given, build_administration(times[2], "dexamethasone", 4, f21="D")) == [("03-04", 4)]
