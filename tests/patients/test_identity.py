from datetime import UTC, date, datetime

import pytest

from gbm_cds.domain.corrections import StudyCorrections
from gbm_cds.domain.findings import Report
from gbm_cds.domain.identity import is_same_patient
from gbm_cds.domain.images import Instance, Study
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.chart_builder import list_patients
from gbm_cds.patients.hl7_mapping.envelope import read_envelope
from gbm_cds.patients.identity import find_identity_conflict, is_report_about
from gbm_cds.patients.patient_records import find_patient_studies
from tests.support.hl7_feed import (
    RULES,
    build_message,
    build_mgmt_result,
    build_pathology_report,
    build_pid,
    build_test_chart,
    override_rules,
)

RETIRED_PID = build_pid(f3="OLD1^^^GENERAL^MR")
FOREIGN_ISSUER_PID = build_pid(f3="SIM1^^^OTHER^MR")


@pytest.mark.parametrize("event", ["A40", "A18", "A34"])
@pytest.mark.parametrize("asked", ["SIM1", "OLD1"])
def test_a_merge_joins_two_charts_under_the_surviving_id(event, asked):
    merge = build_message(f"ADT^{event}", "MRG|OLD1^^^GENERAL^MR")
    patient_chart = build_test_chart(
        build_pathology_report(person=RETIRED_PID),
        build_mgmt_result("Methylated"),
        merge,
        patient=Patient(id=asked, issuer="GENERAL"),
    )
    assert (patient_chart.values["idh"], patient_chart.values["mgmt"], patient_chart.identifier[0]) == (
        "wildtype",
        "methylated",
        "SIM1",
    )
    envelope = read_envelope(merge, RULES)
    assert (envelope.merges, envelope.patient_ids) == (True, {"SIM1", "OLD1"})


def test_moving_an_account_merges_no_patients():
    assert (
        "idh"
        not in build_test_chart(
            build_pathology_report(person=RETIRED_PID), build_message("ADT^A44", "MRG|OLD1^^^GENERAL^MR")
        ).values
    )


def test_the_same_id_from_another_issuer_is_another_patient_unless_the_rules_say_otherwise():
    patient_chart = build_test_chart(build_pathology_report(person=FOREIGN_ISSUER_PID))
    assert (patient_chart.values, patient_chart.identity_conflicts) == ({}, ("other_issuer",))
    assert (
        "idh"
        in build_test_chart(
            build_pathology_report(person=FOREIGN_ISSUER_PID), rules=override_rules(issuer_aliases={"OTHER": "GENERAL"})
        ).values
    )


def test_a_study_with_no_issuer_joins_only_an_unambiguous_id():
    patient = Patient(id="SIM1")
    assert "idh" in build_test_chart(build_pathology_report(), patient=patient).values
    assert build_test_chart(
        build_pathology_report(), build_mgmt_result("Methylated", person=FOREIGN_ISSUER_PID), patient=patient
    ).identity_conflicts == ("ambiguous_issuer",)


@pytest.mark.parametrize("differing", [{"birth_date": date(1961, 1, 1)}, {"sex": "male"}])
def test_messages_are_left_out_when_birth_date_or_sex_disagree_with_the_images(differing):
    patient_chart = build_test_chart(
        build_pathology_report(), patient=Patient(id="SIM1", issuer="GENERAL", **differing)
    )
    assert ("diagnosis" in patient_chart.facts, patient_chart.identity_conflicts) == (False, ("demographics",))


def test_a_message_on_two_patients_gives_each_their_own_results():
    both = (
        build_mgmt_result("Methylated")
        + build_mgmt_result("Unmethylated", person=build_pid(f3="SIM2^^^GENERAL")).split(b"\r", 1)[1]
    )
    values = {
        patient.id: build_test_chart(both, patient=patient).values["mgmt"] for patient in list_patients([both], RULES)
    }
    assert values == {"SIM1": "methylated", "SIM2": "unmethylated"}


def test_merged_ids_are_one_patient():
    messages = [build_pathology_report(person=RETIRED_PID), build_message("ADT^A40", "MRG|OLD1^^^GENERAL^MR")]
    assert [patient.id for patient in list_patients(messages, RULES)] == ["SIM1"]


ALIAS_RULES = override_rules(issuer_aliases={"1.2.840.99": "GENERAL"})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"issuer": "General"}, True),
        ({"issuer": "1.2.840.99"}, True),
        ({"issuer": ""}, True),
        ({"name": "SIMULATED^Renamed"}, True),
        ({"issuer": "OTHER"}, False),
        ({"id": "SIM2"}, False),
        ({"sex": "male"}, False),
    ],
)
def test_images_reports_studies_and_messages_agree_on_who_is_the_same_patient(store, changes, expected):
    first = Patient(id="SIM1", issuer="GENERAL", sex="female")
    second = first.model_copy(update=changes)
    store.add_study("2.25.2", second)
    chart = build_test_chart(patient=first, rules=ALIAS_RULES)
    report = Report(patient_id="SIM1", issuer="GENERAL", issued_at=datetime.now(UTC), moment={"today": date.today()})
    images = [
        Instance(uid="1", sop_class="", series_uid="1", study=Study(uid="1", patient=patient), path="image.dcm")
        for patient in (first, second)
    ]
    decisions = (
        is_same_patient(first, second, ALIAS_RULES),
        not find_identity_conflict(images, ALIAS_RULES),
        is_report_about(IssuedReport(report=report, summary="", chart=chart), second, ALIAS_RULES),
        bool(find_patient_studies(first, chart, store, ALIAS_RULES)),
        "mgmt" in build_test_chart(build_mgmt_result("Methylated"), patient=second, rules=ALIAS_RULES).facts,
    )
    assert decisions == (expected,) * 5
    chosen_images = StudyCorrections(chosen_patient=first).apply_to_instances(images, ALIAS_RULES)
    assert len(chosen_images) == 1 + (expected and bool(second.issuer))


def test_a_study_without_an_issuer_joins_neither_of_two_patients_with_its_id(store):
    for uid, issuer in (("2.25.1", "GENERAL"), ("2.25.2", "OTHER"), ("2.25.3", "")):
        store.add_study(uid, Patient(id="SIM1", issuer=issuer))
    chart = build_test_chart()
    assert [row.uid for row in find_patient_studies(chart.patient, chart, store, RULES)] == ["2.25.1"]
