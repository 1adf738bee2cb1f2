from datetime import UTC, date, datetime

import pytest

from gbm_cds.domain.analysis import Analysis, Case
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.images import Study
from gbm_cds.domain.treatment_timeline import Surgery
from gbm_cds.patients.chart_summary import describe_chart_problems
from gbm_cds.patients.fact_entry import create_manual_fact, require_possible_dates
from gbm_cds.patients.fact_import import ImportRow, prepare_import
from gbm_cds.patients.patient_records import load_chart
from gbm_cds.patients.treatment_timeline import build_treatment_timeline
from gbm_cds.pipeline.assessment import assess_case
from gbm_cds.reports.document.page_content import build_page_content
from tests.support.cases import CONFIGURATION
from tests.support.hl7_feed import (
    PATIENT,
    RULES,
    build_message,
    build_mgmt_result,
    build_pathology_report,
    build_pid,
    build_test_chart,
)
from tests.support.treatment_course import build_dated_note

CORRECTION = build_mgmt_result("Unmethylated", "C", sent="20260320")


def build_page(messages_before, messages_after):
    typed = create_manual_fact("mgmt", "methylated", "", "tester", build_test_chart(*messages_before))
    chart = build_test_chart(*messages_before, *messages_after, imported=[typed])
    case = Case(analysis=Analysis(study=Study(uid="2.25.1", patient=chart.patient)), chart=chart)
    report = assess_case(case, CONFIGURATION.rules, datetime(2026, 4, 1, tzinfo=UTC))
    page = build_page_content(report, chart)
    return report.facts["mgmt"], [row["result"] for row in page["laboratory"] if row["name"] == "mgmt"], page


def test_a_typed_marker_is_marked_as_typed_and_is_no_laboratory_result():
    used, laboratory, page = build_page([], [])
    assert (used, laboratory) == ("methylated", ["no result"])
    assert "MGMT promoter: methylated (typed in)" in page["facts"]


@pytest.mark.parametrize(
    "messages_before", [[], [build_mgmt_result("Methylated")], [build_mgmt_result("Unmethylated")]]
)
def test_a_laboratorys_later_result_replaces_a_typed_marker_and_the_report_says_so(messages_before):
    used, laboratory, page = build_page(messages_before, [CORRECTION])
    assert (used, laboratory) == ("unmethylated", ["unmethylated"])
    assert "typed in as methylated, which is not used" in page["disagreements"][0]


def test_a_typed_marker_overrules_a_known_result_even_if_it_is_sent_again_and_never_hides_it():
    resent = build_mgmt_result("Unmethylated", sent="20260401", control="AGAIN")
    used, laboratory, page = build_page([build_mgmt_result("Unmethylated")], [resent])
    assert (used, laboratory) == ("methylated", ["unmethylated"])
    assert "the laboratory reported unmethylated (M26-7, 2026-03-02)" in page["disagreements"][0]


@pytest.mark.parametrize(
    ("name", "value", "as_of", "cause"),
    [
        ("diagnosis_date", "1950-01-01", "", "before the date of birth"),
        ("karnofsky", "80", "1959", "before the date of birth"),
        ("death_date", "2026-05-01", "", "before the MRI of 2026-06-01"),
        ("death_date", "2999-01-01", "", "not in the future"),
        ("grade", "99", "", "from 1 to 4"),
        ("drug_start", "lomustine", "", "needs the date"),
        ("idh", "mutant", "2026-03-02", "take a date of their own"),
    ],
)
def test_an_impossible_entry_is_refused(store, name, value, as_of, cause):
    store.add_study("2.25.1", PATIENT.model_copy(update={"birth_date": date(1960, 6, 15)}), date(2026, 6, 1))
    with pytest.raises(InvalidInputError, match=cause):
        fact = create_manual_fact(name, value, as_of, "tester", build_test_chart())
        require_possible_dates(PATIENT, [fact], store, RULES)


def test_impossible_dates_from_the_feed_are_flagged_and_one_before_birth_is_not_used():
    chart = build_test_chart(
        build_pathology_report(taken="19500101"), build_message("ADT^A08", person=build_pid(f29="20260201"))
    )
    problems = " ".join(describe_chart_problems(chart, [date(2026, 3, 1)]))
    assert "diagnosis_date" not in chart.facts
    assert "before the date of birth" in problems and "before the MRI of 2026-03-01" in problems


def test_dated_entries_add_events_and_leave_the_feeds_own(store):
    store.add_messages(build_pathology_report(), build_dated_note("20260901", "KPS 70"))
    entries = [("karnofsky", 90, ""), ("karnofsky", 60, "2026-11-01"), ("resection", "subtotal", "2026-10-12")]
    entries += [("drug_start", drug, "2026-11-09") for drug in ("lomustine", "bevacizumab")]
    for entry in entries:
        store.entered_facts.save_facts([(PATIENT, create_manual_fact(*entry, "tester", build_test_chart()))], "tester")
    chart = load_chart(PATIENT, store, RULES)
    timeline = build_treatment_timeline(chart)
    assert (chart.values["karnofsky"], [item.score for item in timeline.karnofsky_scores]) == (90, [70, 60])
    assert timeline.surgeries == (Surgery(date="2026-03-02"), Surgery(date="2026-10-12", extent="subtotal"))
    assert [course.drug for course in timeline.drug_courses] == ["bevacizumab", "lomustine"]


def test_an_import_takes_dated_rows_and_names_the_rows_of_an_impossible_patient(store):
    rows = [ImportRow(PATIENT, {"steroid_dose_mg": dose}, None, f"2026-0{dose}-01") for dose in (4, 2)]
    assert len({fact.entry_key for _, fact in prepare_import(rows, "table", store, RULES).entries}) == 2
    dates = {"diagnosis_date": "2026-03-02", "death_date": "2025-01-01"}
    ((indices, problem),) = prepare_import([ImportRow(PATIENT, dates, None, None)], "table", store, RULES).problems
    assert indices == [0] and "before the diagnosis of 2026-03-02" in problem


def test_an_invalid_fact_cannot_be_constructed_and_a_stored_one_opens_but_is_left_out():
    with pytest.raises(ValueError, match="grade must be a number from 1 to 4"):
        Fact(name="grade", value=99)
    chart = build_test_chart(imported=[Fact.model_validate_json('{"name": "grade", "value": 99}')])
    assert chart.values == {} and "not 99" in chart.review[0]
