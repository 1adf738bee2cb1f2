"""The index of a patient's stored messages, their effect on studies, and their retention."""

import random
import time
from datetime import date

import pytest

from gbm_cds.domain.patient import Patient
from gbm_cds.patients import patient_feed
from gbm_cds.patients.chart_summary import compute_chart_digest
from gbm_cds.patients.chart_updates import apply_new_messages
from gbm_cds.patients.erasure import PatientErasure
from gbm_cds.patients.patient_records import load_chart
from gbm_cds.patients.stored_messages import delete_irrelevant_messages
from gbm_cds.patients.treatment import get_treatment_state_on
from tests.support.hl7_feed import (
    PATIENT,
    RULES,
    build_message,
    build_mgmt_result,
    build_note,
    build_order,
    build_pathology_report,
    build_pid,
    build_result,
    build_segment,
    build_test_chart,
    override_rules,
)
from tests.support.treatment_course import (
    YEAR_OF_MESSAGES,
    build_blood_count,
    build_drug_order,
    build_order_control,
    build_procedure,
)

# They hold no word on a glioma, yet each changes what other messages say, or whose they are.
UPDATES_WITHOUT_CUES = [
    build_note("", "D20260928", event="T11", sent="20261001"),
    build_result("MGMT^Test", number="S26-9", obr={"f25": "X"}, sent="20261101"),
    build_order_control("20261201", "RX3", "DC"),
    build_message("ADT^A08", person=build_pid(f29="20261230", f30="Y"), sent="20261230"),
    build_message("ADT^A08", person=build_pid(f30="N"), sent="20261231"),
    build_message("ADT^A08", person=build_pid(f5="SIMULATED^Renamed"), sent="20270101"),
    build_message("ADT^A04", build_segment("PV1", f2="O", f19="V9"), sent="20261222"),
    build_order("Headache", "ACC1", sent="20260201"),
    build_order("Headache", "ACC2", sent="20260202"),
    build_blood_count(2, person=build_pid(f7="19700101")),
]


def apply_all_messages(store, rules=RULES):
    while apply_new_messages(store, rules):
        pass
    assert not store.messages.list_new_messages()


@pytest.mark.parametrize("seed", range(4))
def test_the_selected_messages_give_the_chart_that_all_messages_give(store, seed):
    generator, patient = random.Random(seed), PATIENT.model_copy(update={"birth_date": date(1960, 6, 15)})
    messages = [*YEAR_OF_MESSAGES, *UPDATES_WITHOUT_CUES, *map(build_blood_count, range(10, 20))]
    messages = generator.sample(messages, len(messages) - seed)
    store.add_study("2.25.1", patient, accession="ACC1")
    for start, end in ((0, 20), (20, len(messages))):
        store.add_messages(*messages[start:end])
        charts = load_chart(patient, store, RULES), build_test_chart(*messages[:end], patient=patient)
        actual, expected = (
            (compute_chart_digest(chart), chart.values, chart.name, chart.visit, chart.orders.get("ACC1"))
            for chart in charts
        )
        assert actual == expected


def test_a_routine_message_is_parsed_once_builds_no_chart_and_unsettles_no_study(store, monkeypatch):
    store.add_study("2.25.1")
    store.add_messages(build_pathology_report(), *map(build_blood_count, range(30)))
    apply_all_messages(store)
    revision, parsed_ids, read_entries = (
        store.studies.get_study("2.25.1").revision,
        [],
        patient_feed.read_stored_entries,
    )
    monkeypatch.setattr(patient_feed, "build_chart_from_entries", None)
    monkeypatch.setattr(
        patient_feed,
        "read_stored_entries",
        lambda stored, rules: parsed_ids.append(stored.id) or read_entries(stored, rules),
    )
    store.add_messages(build_blood_count(30))
    apply_all_messages(store)
    assert (parsed_ids, store.studies.get_study("2.25.1").revision) == ([32], revision)


def test_only_a_message_that_changes_the_chart_under_todays_rules_counts_as_a_change(store):
    store.add_study("2.25.1")
    revisions, edited_rules = [], override_rules(codes={"CBC": "Karnofsky score"}, windows={"episode_days": 1})
    for raw, rules in (
        (build_mgmt_result("Methylated"), RULES),
        (build_mgmt_result("Methylated", control="AGAIN", sent="20260311"), RULES),
        (build_message("ADT^A04", sent="20260401"), edited_rules),
        (build_mgmt_result("", "W", sent="20260402"), RULES),
    ):
        store.add_messages(raw)
        apply_all_messages(store, rules)
        revisions.append(store.studies.get_study("2.25.1").chart_revision)
    assert revisions == [1, 1, 1, 2]


def test_one_patients_backlog_does_not_delay_anothers_result(store, monkeypatch):
    monkeypatch.setattr(patient_feed, "READ_BATCH_SIZE", 5)
    store.add_study("2.25.1")
    store.add_study("2.25.2", Patient(id="SIM2"))
    store.add_messages(*map(build_blood_count, range(20)), build_mgmt_result("Methylated", person=build_pid(f3="SIM2")))
    assert apply_new_messages(store, RULES)
    assert list(store.studies.get_pending_revisions()) == ["2.25.2"]


def test_an_erased_message_leaves_the_index_even_if_its_id_is_used_again(store):
    store.add_messages(build_mgmt_result("Methylated"))
    assert load_chart(PATIENT, store, RULES).values["mgmt"] == "methylated"
    PatientErasure.find_records(PATIENT.id, None, store, RULES).delete_records()
    store.add_messages(build_blood_count(1))
    assert "mgmt" not in load_chart(PATIENT, store, RULES).values


def test_a_stored_message_is_read_with_the_codec_that_it_arrived_under(store):
    raw = build_message("ADT^A08", person=build_pid(f5="SIMULATED^Müller")).decode().encode("cp1252")
    store.add_messages(raw, rules=override_rules(encoding="cp1252"))
    assert load_chart(PATIENT, store, RULES).name == ("SIMULATED", "Müller")


@pytest.mark.parametrize(
    "treatment",
    [
        build_message(
            "ADT^A08",
            build_segment("DG1", f3="D43.0^^I10"),
            build_segment("PR1", f3="^Craniotomy for excision of brain tumor", f5="20250101"),
        ),
        build_procedure("20250101", "00B70ZZ"),
        build_procedure("20250101", "^Left temporal lobectomy"),
        build_procedure("20250101", "^Whole brain radiotherapy"),
        build_drug_order("20250101", "RX1", "lomustine", 160, "Q6W"),
    ],
)
def test_retention_leaves_a_treated_patient_treated_and_deletes_other_patients_messages(store, treatment):
    store.add_messages(treatment, build_blood_count(1, person=build_pid(f3="SIM2")))
    delete_irrelevant_messages(store, RULES, time.time() + 1)
    assert get_treatment_state_on(date(2026, 3, 1), load_chart(PATIENT, store, RULES)) == "treated"
    assert store.messages.list_messages(["SIM2"]) == []
