from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbm_cds.domain.facts import Fact
from gbm_cds.patients.chart_builder import MANUAL_ENTRY_RULE
from tests.support.hl7_feed import (
    GLIOBLASTOMA,
    build_message,
    build_mgmt_result,
    build_narrative,
    build_note,
    build_obx,
    build_order,
    build_pathology_report,
    build_pid,
    build_result,
    build_segment,
    build_test_chart,
    override_rules,
)


def list_history_values(patient_chart, name):
    return sorted({fact.value for fact in patient_chart.history if fact.name == name})


def test_a_pathology_report_gives_the_diagnosis_with_its_date_and_the_age_then():
    patient_chart = build_test_chart(build_pathology_report(sent="20270101"))
    assert patient_chart.values == {
        "sex": "female",
        "age": 65,
        "diagnosis": "glioblastoma",
        "diagnosis_basis": "pathology",
        "diagnosis_date": "2026-03-02",
        "surgery_date": "2026-03-02",
        "grade": 4,
        "idh": "wildtype",
    }
    assert patient_chart.patient.birth_date == date(1960, 6, 15)


def test_a_fact_records_its_source_specimen_time_method_and_status():
    observation = build_obx("MGMT^MGMT promoter methylation", "260373001^Detected", "CWE", "C", f17="^Pyrosequencing")
    assert build_test_chart(build_result("MGMT", observation, control="K9")).facts["mgmt"] == Fact(
        name="mgmt",
        value="methylated",
        when="2026-03-02",
        source="LIS@GENERAL ORU K9",
        specimen="S26-1",
        method="molecular",
        status="corrected",
        rule="wording.markers.mgmt",
    )


def test_mgmt_alone_gives_no_diagnosis_and_no_age():
    assert build_test_chart(build_mgmt_result("Methylated")).values == {"sex": "female", "mgmt": "methylated"}


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([("Unmethylated", "C")], "unmethylated"),
        ([("Unmethylated", "C"), ("Methylated", "C")], "methylated"),
        ([("Methylated", "D")], None),
        ([("Methylated", "W")], None),
        ([("", "X")], None),
        ([("See comment", "C")], None),
        ([("", "W"), ("Unmethylated", "F")], "unmethylated"),
        ([("Unmethylated", "P")], "methylated"),
        ([("", "I")], "methylated"),
    ],
)
def test_the_last_word_on_a_result_stands(later, expected):
    versions = [("Methylated", "F"), *later]
    sent = [build_mgmt_result(value, status, sent=f"2026031{day}") for day, (value, status) in enumerate(versions)]
    patient_chart = build_test_chart(*sent)
    assert (patient_chart.values.get("mgmt"), patient_chart.conflicts) == (expected, {})


def test_corrections_within_one_second_follow_the_senders_counter():
    sent = [
        build_mgmt_result("Methylated", control="M8"),
        build_mgmt_result("Unmethylated", "C", control="M9"),
        build_mgmt_result("Methylated", "C", control="M10"),
    ]
    assert build_test_chart(*sent).values["mgmt"] == "methylated"


def test_versions_that_cannot_be_ordered_conflict():
    assert set(
        build_test_chart(build_mgmt_result("Methylated", "C"), build_mgmt_result("Unmethylated", "C")).conflicts
    ) == {"mgmt"}


def test_an_old_result_sent_again_does_not_undo_its_correction():
    corrected = build_mgmt_result("Unmethylated", "C", sent="20260312", obr={"f22": "20260312"})
    assert (
        build_test_chart(corrected, build_mgmt_result("Methylated", sent="20260401", obr={"f22": "20260310"})).values[
            "mgmt"
        ]
        == "unmethylated"
    )


def test_a_senders_time_zone_orders_stamps_that_name_none():
    sent = (
        build_mgmt_result("Methylated", "C", sent="202603101200+0000"),
        build_mgmt_result("Unmethylated", "C", sent="202603100900"),
    )
    western = override_rules(senders=[{"application": "LIS", "time_zone": "America/New_York"}])
    assert (build_test_chart(*sent).values["mgmt"], build_test_chart(*sent, rules=western).values["mgmt"]) == (
        "methylated",
        "unmethylated",
    )


def test_a_preliminary_result_is_noted_until_it_is_made_final():
    early = build_mgmt_result("Methylated", "P")
    assert build_test_chart(early).notes == ("From a preliminary result: MGMT promoter.",)
    final = build_test_chart(early, build_mgmt_result("", "U", sent="20260311"))
    assert (final.values["mgmt"], final.notes) == ("methylated", ())


def test_an_addendum_adds_to_the_report():
    patient_chart = build_test_chart(
        build_pathology_report(), build_pathology_report("Addendum: MGMT promoter methylated", sent="20260320")
    ).values
    assert (patient_chart["diagnosis"], patient_chart["mgmt"]) == ("glioblastoma", "methylated")


def test_a_corrected_report_takes_back_all_that_it_said():
    assert build_test_chart(
        build_pathology_report(), build_pathology_report("Metastatic carcinoma", "C", sent="20260320")
    ).values == {"sex": "female"}


def test_a_cancelled_order_or_result_says_nothing():
    ordered = build_order("Low-grade glioma"), build_order("", control_code="CA", sent="20260311")
    resulted = build_mgmt_result("Methylated"), build_result("MGMT", number="M26-7", obr={"f25": "X"}, sent="20260311")
    assert build_test_chart(*ordered, *resulted).values == {"sex": "female"}


def test_a_note_can_be_replaced_and_cancelled():
    first, second = build_note("KPS 90"), build_note("KPS 60", "D2", event="T10", parent="D1")
    assert build_test_chart(first, second).values["karnofsky"] == 60
    assert "karnofsky" not in build_test_chart(first, build_note("", event="T11", sent="20260311")).values


def test_two_results_that_disagree_are_flagged_and_neither_is_used():
    patient_chart = build_test_chart(build_mgmt_result("Methylated"), build_mgmt_result("Unmethylated", number="M26-8"))
    assert "mgmt" not in patient_chart.facts
    assert {fact.value for fact in patient_chart.conflicts["mgmt"]} == {"methylated", "unmethylated"}


def test_a_recurrence_is_recorded_and_leaves_the_first_facts_alone():
    again = build_pathology_report(
        "Recurrent glioblastoma, WHO grade 4. MGMT unmethylated.", number="S27-1", taken="20270105"
    )
    patient_chart = build_test_chart(build_pathology_report(), build_mgmt_result("Methylated"), again)
    assert (patient_chart.values["mgmt"], patient_chart.values["recurrence_date"]) == ("methylated", "2027-01-05")
    assert list_history_values(patient_chart, "surgery_date") == ["2026-03-02", "2027-01-05"]


@pytest.mark.parametrize(
    "messages",
    [
        [build_pathology_report(f"Clinical history: known glioblastoma\nDiagnosis: {GLIOBLASTOMA}")],
        [
            build_pathology_report("Residual glioblastoma"),
            build_message("ADT^A01", build_segment("DG1", f3="^Glioblastoma", f5="20260301")),
        ],
        [build_pathology_report(), build_note("Glioblastoma. Radiotherapy started in June 2024.")],
        [build_pathology_report(), build_order("Glioblastoma", sent="20250101")],
    ],
)
def test_a_specimen_from_a_tumour_known_long_before_does_not_date_the_first_diagnosis(messages):
    assert not {"diagnosis_date", "age"} & set(build_test_chart(*messages).facts)


def test_pathology_overrides_a_working_diagnosis():
    patient_chart = build_test_chart(build_order("Low-grade glioma", sent="20240101"), build_pathology_report()).values
    assert (patient_chart["diagnosis"], patient_chart["diagnosis_basis"], patient_chart["diagnosis_date"]) == (
        "glioblastoma",
        "pathology",
        "2026-03-02",
    )


def test_a_later_test_on_the_first_specimen_counts():
    assert (
        build_test_chart(
            build_pathology_report(), build_mgmt_result("Methylated", number="S26-1", taken="20261201")
        ).values["mgmt"]
        == "methylated"
    )


def test_a_marker_belongs_to_the_tumour_that_its_specimen_holds():
    def build_braf_result(number):
        return build_result("BRAF", build_obx("B^BRAF V600E mutation", "Detected"), number=number)

    melanoma = build_pathology_report("Melanoma", number="S26-2")
    assert (
        build_test_chart(build_pathology_report(), melanoma, build_braf_result("S26-1")).values["braf_v600e"]
        == "mutant"
    )
    assert (
        "braf_v600e"
        not in build_test_chart(
            build_pathology_report(), melanoma, build_braf_result("S26-2"), build_braf_result("S26-3")
        ).values
    )


def test_idh_in_bone_marrow_is_no_glioma_fact():
    assert (
        "idh"
        not in build_test_chart(
            build_result("IDH", build_obx("I^IDH1 mutation", "Detected"), build_segment("SPM", f4="MAR^Bone marrow"))
        ).values
    )


def test_a_variant_given_in_three_coded_observations_is_read():
    parts = [
        build_obx("48018-6", "^IDH1", "CWE", f4=1),
        build_obx("48005-3", "^p.R132H", "CWE", f4=1),
        build_obx("69548-6", "LA9633-4", "CWE", f4=1),
    ]
    assert build_test_chart(build_result("NGS", *parts)).values["idh"] == "mutant"


@pytest.mark.parametrize(("score", "expected"), [("7.9", "unmethylated"), ("8", "indeterminate"), ("12", "methylated")])
def test_a_number_is_read_only_by_its_own_laboratorys_cut_offs(score, expected):
    rules = override_rules(
        senders=[{"application": "MOL*", "mgmt_cut_offs": {"L1": {"unmethylated_below": 8, "methylated_from": 12}}}]
    )
    observation = build_obx("L1^MGMT methylation", score, "NM", f6="%")
    assert build_test_chart(build_result("L1", observation, sender="MOLPATH"), rules=rules).values["mgmt"] == expected
    assert "mgmt" not in build_test_chart(build_result("L1", observation), rules=rules).values


@pytest.mark.parametrize(
    ("kind", "value", "unit", "expected"),
    [
        ("SN", "<^5", "%", "unmethylated"),
        ("SN", "<^8", "", "unmethylated"),
        ("SN", ">^50", "%", "methylated"),
        ("ST", "23,5 %", "", "methylated"),
        ("SN", "<^15", "%", None),
        ("SN", ">^5", "%", None),
        ("NM", "0.45", "ratio", None),
        ("NM", "999", "%", None),
        ("NM", "-1", "%", None),
    ],
)
def test_a_score_is_read_only_where_its_cut_offs_settle_it(kind, value, unit, expected):
    rules = override_rules(senders=[{"mgmt_cut_offs": {"L1": {"unmethylated_below": 8, "methylated_from": 12}}}])
    patient_chart = build_test_chart(
        build_result("P^Panel", build_obx("L1^Pyro mean", value, kind, f6=unit)), rules=rules
    )
    assert (patient_chart.values.get("mgmt"), bool(patient_chart.review)) == (expected, not expected)


def test_a_value_code_is_mapped_per_test():
    codes = {"L1": "MGMT promoter methylation", "L2": "IDH1/IDH2 sequencing"}
    rules = override_rules(senders=[{"codes": codes, "answers": {"L1=M": "methylated", "L2=M": "mutant"}}])
    patient_chart = build_test_chart(
        build_result("P^Panel", build_obx("L1", "M", "CE"), build_obx("L2", "M", "ST")), rules=rules
    ).values
    assert (patient_chart["mgmt"], patient_chart["idh"]) == ("methylated", "mutant")


@pytest.mark.parametrize(("value", "expected"), [("70^Cares for self; unable to work", 70), ("10^Tenth answer", None)])
def test_a_coded_karnofsky_score_is_its_code(value, expected):
    score = build_result("PS^Performance status", build_obx("K^Karnofsky score", value, "CE"))
    assert build_test_chart(score).values.get("karnofsky") == expected


@pytest.mark.parametrize(
    "remark", ["NTE|1||Assay failed. Result not valid.", build_obx("QC^Quality control", "Failed", "ST")]
)
def test_a_failed_assay_is_no_negative_result(remark):
    patient_chart = build_test_chart(
        build_result("P^Panel", build_obx("M^MGMT promoter methylation", "Not detected", "ST"), remark)
    )
    assert "mgmt" not in patient_chart.values
    assert any("Not detected" in entry for entry in patient_chart.review)


@pytest.mark.parametrize("title", ["SURG^Surgical pathology", "ADD^Pathology addendum"])
def test_an_addendum_that_cannot_be_read_takes_back_what_it_may_correct(title):
    text = "ADDENDUM: The diagnosis is revised. IDH-mutant astrocytoma cannot be excluded."
    patient_chart = build_test_chart(
        build_pathology_report(),
        build_result(title, build_obx("22637-3^Final diagnosis^LN", text, status="C"), sent="20260320"),
    )
    assert not {"diagnosis", "idh"} & patient_chart.values.keys()
    assert any("may correct it" in entry for entry in patient_chart.review)


@pytest.mark.parametrize("title", ["SURG^Surgical pathology", "ADD^Pathology addendum"])
def test_an_addendum_in_a_later_message_supersedes_the_diagnosis_and_its_grade(title):
    text = "ADDENDUM: The diagnosis is revised to astrocytoma, IDH-mutant."
    values = build_test_chart(
        build_pathology_report(),
        build_result(title, build_obx("22637-3^Final diagnosis^LN", text, status="C"), sent="20260320"),
    ).values
    assert (values["diagnosis"], values["idh"], values.get("grade")) == ("astrocytoma", "mutant", None)


def test_a_report_that_only_mentions_a_test_leaves_the_laboratorys_result_standing():
    report = build_pathology_report("Glioblastoma.\nMGMT methylation is reported separately.", sent="20260320")
    assert build_test_chart(build_mgmt_result("Methylated", number="S26-1"), report).values["mgmt"] == "methylated"


def test_a_senders_own_codes_and_values_are_mapped():
    rules = override_rules(senders=[{"codes": {"L7": "MGMT promoter methylation"}, "answers": {"U": "unmethylated"}}])
    assert (
        build_test_chart(build_result("L7", build_obx("L7", "U", "CE")), rules=rules).values["mgmt"] == "unmethylated"
    )


def test_karnofsky_is_the_last_before_the_diagnosis_and_never_one_from_months_later():
    scores = [
        build_note(f"KPS {score}", f"D{score}", seen)
        for score, seen in ((90, "20260201"), (80, "20260228"), (70, "20260305"))
    ]
    assert build_test_chart(build_pathology_report(), *scores).values["karnofsky"] == 80
    assert build_test_chart(build_pathology_report(), scores[2]).values["karnofsky"] == 70
    assert "karnofsky" not in build_test_chart(build_pathology_report(), build_note("KPS 40", seen="20260901")).values


def test_a_biopsy_is_not_the_extent_of_resection_once_a_resection_follows():
    biopsy = build_pathology_report(f"Brain, stereotactic biopsy: {GLIOBLASTOMA}")
    resection = build_pathology_report(f"Brain, resection: {GLIOBLASTOMA}", number="S26-2", taken="20260320")
    assert build_test_chart(biopsy).values["resection"] == "biopsy"
    assert "resection" not in build_test_chart(biopsy, resection).values


def test_untreated_is_dated_and_conflicts_with_an_earlier_operation():
    assert build_test_chart(build_order("Low-grade glioma, untreated")).facts["treatment"].when == "2026-03-10"
    assert (
        "treatment" in build_test_chart(build_order("Low-grade glioma, untreated"), build_pathology_report()).conflicts
    )
    assert "treatment" not in build_test_chart(build_order("Low-grade glioma")).values


def test_an_admission_gives_procedures_and_contact_but_a_c71_code_gives_no_diagnosis():
    admission = build_message(
        "ADT^A01",
        build_segment("PV1", f2="I", f19="V1", f44="20260301"),
        build_segment("DG1", f3="C71.1^Malignant neoplasm of frontal lobe^I10"),
        build_segment("PR1", f3="^Craniotomy for brain tumour", f5="202603"),
        build_segment("PR1", f3="^Resection of colon", f5="2019"),
    )
    assert build_test_chart(admission).values == {
        "sex": "female",
        "surgery_date": "2026-03",
        "last_contact_date": "2026-03-01",
    }


def test_a_death_stands_until_the_system_that_reported_it_takes_it_back():
    died = build_message("ADT^A08", person=build_pid(f29="20260901", f30="Y"), sent="20260902", sender="ADT")

    def build_alive_update(sender):
        return build_message("ADT^A08", person=build_pid(f30="N"), sent="20260903", sender=sender)

    assert build_test_chart(died, build_alive_update("CLINIC")).values == {
        "sex": "female",
        "dead": "yes",
        "death_date": "2026-09-01",
    }
    assert build_test_chart(died, build_alive_update("ADT")).values == {"sex": "female"}


def test_test_messages_make_no_facts():
    assert (
        build_test_chart(build_pathology_report(processing="T"), build_mgmt_result("Methylated", processing="D")).values
        == {}
    )


def test_imported_facts_fill_gaps_and_can_conflict():
    imported = [Fact(name="karnofsky", value=70), Fact(name="idh", value="mutant")]
    patient_chart = build_test_chart(build_pathology_report(), imported=imported)
    assert (patient_chart.values["karnofsky"], set(patient_chart.conflicts)) == (70, {"idh"})


def create_manual_fact(name, value, when=""):
    return Fact(name=name, value=value, when=when, status="corrected", rule=MANUAL_ENTRY_RULE)


def test_a_fact_entered_by_hand_overrules_the_feed_and_ends_its_conflict():
    messages = [
        build_pathology_report(),
        build_mgmt_result("Methylated"),
        build_mgmt_result("Unmethylated", number="M26-8"),
    ]
    assert set(build_test_chart(*messages).conflicts) == {"mgmt"}
    patient_chart = build_test_chart(
        *messages,
        imported=[
            create_manual_fact("mgmt", "unmethylated"),
            create_manual_fact("grade", 3),
            create_manual_fact("ecog", 1),
        ],
    )
    assert (patient_chart.values["mgmt"], patient_chart.values["grade"], patient_chart.values["ecog"]) == (
        "unmethylated",
        3,
        1,
    )
    assert patient_chart.conflicts == {}
    assert [(item.laboratory.value, item.is_entry_used) for item in patient_chart.entry_disagreements] == [
        (4, True),
        ("methylated", True),
    ]


def test_a_corrected_fact_from_a_spreadsheet_overrules_nothing():
    assert (
        "idh"
        in build_test_chart(
            build_pathology_report(), imported=[Fact(name="idh", value="mutant", status="corrected")]
        ).conflicts
    )


def test_a_manual_first_surgery_leaves_a_later_surgery_in_the_history():
    second = build_pathology_report(number="S26-9", taken="20261201")
    patient_chart = build_test_chart(
        build_pathology_report(), second, imported=[create_manual_fact("surgery_date", "2026-03-03")]
    )
    assert patient_chart.values["surgery_date"] == "2026-03-03"
    assert {fact.value for fact in patient_chart.history if fact.name == "surgery_date"} == {"2026-03-03", "2026-12-01"}


def test_a_death_that_is_denied_by_hand_takes_its_date_with_it():
    death = build_message("ADT^A08", person=build_pid(f29="20260901", f30="Y"))
    assert "death_date" in build_test_chart(death).values
    assert "death_date" not in build_test_chart(death, imported=[create_manual_fact("dead", "no")]).values


def test_the_visit_and_provider_are_indexed_by_accession_number():
    assert build_test_chart(build_order("Headache", "A9")).orders["A9"].ordering_provider == (
        "77",
        "SIMULATED",
        "Doctor",
    )


MESSAGE_HISTORY = [
    build_order("Low-grade glioma, untreated", sent="20260101"),
    build_pathology_report(status="P", sent="20260304"),
    build_pathology_report(),
    build_pathology_report("Addendum: TERT promoter mutation detected", sent="20260315"),
    build_mgmt_result("Methylated"),
    build_mgmt_result("Unmethylated", "C"),
    build_mgmt_result("Methylated", "C"),
    build_mgmt_result("", "W", sent="20260401"),
    build_note("KPS 80"),
    build_note("KPS 70", "D2"),
    build_message("ADT^A08", person=build_pid(f5="SIMULATED^Renamed")),
    build_message("ADT^A40", "MRG|OLD1^^^GENERAL^MR"),
    build_mgmt_result("Indeterminate", number="M25-1", person=build_pid(f3="OLD1^^^GENERAL^MR")),
]


@given(st.lists(st.sampled_from(MESSAGE_HISTORY), max_size=12))
def test_order_and_repeats_do_not_change_the_chart(messages):
    assert build_test_chart(*messages) == build_test_chart(*(raw for raw in MESSAGE_HISTORY if raw in messages))


WORDS = ["MGMT", "IDH1", "1p", "19q", "glioblastoma", "grade 4", "Ki-67", "KPS", "80", "5%", "not", "or", "and", "with"]
WORDS += [
    "methylated",
    "mutation",
    "detected",
    "resection on",
    "31/31/2026",
    "Result",
    ",",
    ":",
    ";",
    "(",
    ")",
    ".",
    "\n",
]


@given(st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join))
def test_no_jumble_of_words_stops_the_rest_of_the_chart(text):
    jumbles = build_result("X", *build_narrative("X^Report", text), number="J1"), build_note(text)
    assert build_test_chart(*jumbles, build_message("ADT^A04")).values["last_contact_date"] == "2026-03-10"


def test_a_working_diagnosis_falls_when_pathology_finds_another_tumour_in_the_brain():
    working = build_order("Low-grade glioma", sent="20260101")
    assert "diagnosis" not in build_test_chart(working, build_pathology_report("Brain, biopsy: Lymphoma")).values
    assert "diagnosis" in build_test_chart(working, build_pathology_report("Skin, biopsy: Melanoma")).values
