from datetime import UTC, date, datetime

import hl7
import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.exceptions import ValidationError
from hl7apy.parser import parse_message
from hypothesis import example, given
from hypothesis import strategies as st

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.domain.findings import Finding, Report
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.review import Review
from gbm_cds.patients.hl7_mapping.envelope import read_envelope
from gbm_cds.reports.hl7.order_history import parse_order_history
from gbm_cds.reports.hl7.oru import write_oru
from tests.support.ehr import file_per_observation
from tests.support.hl7_feed import (
    RULES,
    build_message,
    build_order,
    build_pathology_report,
    build_pid,
    build_test_chart,
)

CHART = build_test_chart(build_pathology_report(), build_order("Headache"))
VOLUME = Finding(name="tumour_volume", title="Volume", unit="mL", value=31.25, interval=(25, 39.5))
REPORT = Report(
    patient_id="SIM1",
    study_uid="2.25.1",
    study_date=date(2026, 3, 1),
    accession="ACC1",
    issued_at=datetime(2026, 3, 10, tzinfo=UTC),
    moment=AssessmentTime(today=date(2026, 3, 10)),
    findings=(VOLUME, Finding(name="survival_5_years", title="Survival", unit="probability", abstained="No model.")),
)


def write_and_parse_oru(report=REPORT, patient_chart=CHART, summary="Summary"):
    return hl7.parse(write_oru(report, patient_chart, summary, "C1").decode())


def list_observations(oru):
    return [(str(obx[3]).split("^")[0], oru.unescape(str(obx[5]))) for obx in oru.segments("OBX")]


def test_it_holds_discrete_values_the_visit_the_provider_and_the_accession_number():
    oru = write_and_parse_oru()
    assert list_observations(oru)[2:] == [
        ("tumour_volume", "31.25"),
        ("tumour_volume_lower", "25"),
        ("tumour_volume_upper", "39.5"),
        ("survival_5_years", "Not given. No model."),
        ("summary", "Summary"),
    ]
    fields = ("PID.F3", "PV1.F19", "OBR.F16", "OBR.F18", "OBR.F25")
    assert [oru[field] for field in fields] == ["SIM1", "V5", "77", "ACC1", "P"]


def test_the_filler_number_is_constant_per_study():
    first, second, different_study = (
        write_and_parse_oru(REPORT.model_copy(update=change))["OBR.F3"]
        for change in ({}, {"number": 2}, {"study_uid": "2.25.2"})
    )
    assert first == second != different_study


def test_it_passes_strict_validation_by_a_second_toolkit():
    assert parse_message(write_oru(REPORT, CHART, "Summary", "C1").decode(), VALIDATION_LEVEL.STRICT).validate()


@given(st.text(st.characters(codec="utf-8"), min_size=1))
@example("a^b & c|d ~e \\F\\ \\.br\\\r\nnext\nlast\x1c\x0b")
def test_any_text_comes_back_intact_through_an_independent_parser(text):
    family = text.replace("^", "").replace("=", "")  # DICOM's own delimiters, which no part of a name holds
    patient = Patient(id="SIM1", name=f"{family}^SIMULATED")
    finding = Finding(name="reason", title=text, unit="mL", abstained=text)
    oru = write_and_parse_oru(REPORT.model_copy(update={"findings": (finding,)}), Chart(patient=patient), text)
    observation_rows = list_observations(oru)
    assert observation_rows[2] == ("reason", f"Not given. {text}")
    assert [value for _, value in observation_rows[3:]] == text.splitlines()
    assert (oru["PID.F5.R1.C1"], oru["OBX3.F3.R1.C2"]) == (family, text)


def test_a_name_goes_back_as_the_ehr_wrote_it():
    named = build_test_chart(build_message("ADT^A04", person=build_pid(f5="SIMULATED\\S\\A\\T\\B\\F\\C^Patient")))
    assert write_and_parse_oru(patient_chart=named)["PID.F5.R1.C1"] == "SIMULATED^A&B|C"


def test_our_own_report_coming_back_makes_no_fact_even_under_an_engines_name():
    echo = write_oru(REPORT, CHART, "MGMT promoter methylated", "C1").replace(b"|GBM_CDS|", b"|ENGINE|", 1)
    assert not read_envelope(echo, RULES).usable
    assert build_test_chart(echo).values == {}


def write_chain(*reports_and_summaries):
    """Return the ORU of each report, written with the history of those before it."""
    messages = []
    for report, summary in reports_and_summaries:
        history = parse_order_history("ORDER1", messages)
        messages.append(write_oru(report, CHART, summary, "C1", pdf=b"PDF", history=history))
    return messages


def list_statuses(message):
    oru = hl7.parse(message.decode())
    return oru["OBR.F25"], {str(obx[11]) for obx in oru.segments("OBX")}


WITHDRAWAL = REPORT.model_copy(update={"findings": (), "withdrawn": "Wrong patient."})
REVIEW = Review(
    reviewer="sim",
    reviewer_name="SIMULATED^Reviewer",
    organization="Simulated",
    reviewed_at=datetime(2026, 3, 11, tzinfo=UTC),
    report_number=1,
)


def test_a_withdrawal_marks_every_earlier_value_and_summary_line_as_wrong():
    messages = write_chain((REPORT, "one\ntwo\nthree"), (WITHDRAWAL, "WITHDRAWN"))
    assert list_statuses(messages[1]) == ("P", {"P", "W"})
    results = file_per_observation(messages)
    assert results.keys() == {("report_number", ""), ("study_uid", ""), ("summary", "1"), ("page", "")}
    assert results["summary", "1"] == "WITHDRAWN"


@pytest.mark.parametrize("delivered_indexes", [(0, 1, 2), (0, 2)])
def test_a_reissue_deletes_what_it_drops_even_if_a_report_in_between_was_never_sent(delivered_indexes):
    abstention = Finding(name="tumour_volume", title="Volume", unit="mL", abstained="Motion.")
    shorter = REPORT.model_copy(update={"findings": (abstention,)})
    messages = write_chain((REPORT, "one\ntwo\nthree"), (shorter, "one\ntwo"), (shorter, "one"))
    assert list_statuses(messages[2]) == ("P", {"P", "D"})
    expected = file_per_observation(write_chain((shorter, "one")))
    assert file_per_observation([messages[index] for index in delivered_indexes]) == expected


def test_only_an_accepted_report_is_final_and_it_names_the_reviewer():
    accepted = REPORT.model_copy(update={"review": REVIEW})
    messages = write_chain(*((report, "text") for report in (REPORT, accepted, REPORT, accepted, WITHDRAWAL)))
    assert [*map(list_statuses, messages)] == [
        ("P", {"P"}),
        ("F", {"F"}),
        ("P", {"P"}),
        ("C", {"C"}),
        ("C", {"C", "W"}),
    ]
    final = hl7.parse(messages[1].decode())
    assert str(final.segment("OBR")[32]) == "sim&SIMULATED&Reviewer^20260311000000+0000"
    assert str(final.segments("OBX")[2][16]) == "sim^SIMULATED^Reviewer"
    assert all(parse_message(message.decode(), VALIDATION_LEVEL.STRICT).validate() for message in messages)


@pytest.mark.parametrize("name", ["", "^^^", '""'])
def test_an_unknown_name_is_not_sent_as_the_null_that_deletes_it(name):
    oru = write_and_parse_oru(patient_chart=Chart(patient=Patient(id="SIM1", name=name)))
    assert str(oru.segment("PID")[5]) == "^^^^^^U"


def test_an_issuer_given_as_an_oid_goes_back_unchanged_without_components_of_later_versions():
    identifier = ("1", "", "", ("", "1.2.840.99", "ISO"), "MR", "", "", "", "", "", "check", "scheme")
    oru = write_and_parse_oru(patient_chart=CHART.model_copy(update={"identifier": identifier}))
    assert str(oru.segment("PID")[3]) == "1^^^&1.2.840.99&ISO^MR"


def test_a_message_without_a_required_field_is_never_written():
    with pytest.raises(ValidationError, match="MSH_10"):
        write_oru(REPORT, CHART, "Summary", control_id="")
