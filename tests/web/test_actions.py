from datetime import date, timedelta

import pytest

from gbm_cds.demo import hl7_messages
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.patients.fact_entry import create_entered_fact
from gbm_cds.web import actions, review
from tests.web.console_site import DAY, FIRST, GLIOBLASTOMA, MISMATCHED, REPORTED, SECOND, UIDS, create_cube_volumes


def serialize_patient(patient):
    return patient.model_dump(mode="json")


def test_what_cannot_be_done_is_refused_in_a_sentence_and_changes_nothing(console):
    before = console.store.studies.list_studies()
    series = console.get_study("declined")["series"][0]["series_uid"]
    mgmt = {"name": "mgmt", "value": "methylated"}
    for study, action, body, status, words in (
        ("declined", "resend", {}, 409, "has been sent"),
        ("reported", "withdraw", {"reason": " \n"}, 400, "why"),
        ("reported", "withdraw", {"reason": "a\x00b"}, 400, "plain text"),
        ("reported", "withdraw", {}, 400, "`reason`"),
        ("reported", "sequence", {"series_uid": series, "sequence": "t1"}, 409, "no such MR series"),
        ("declined", "sequence", {"series_uid": series, "sequence": "dwi"}, 400, "`sequence`"),
        ("reported", "choose-patient", {"patient": serialize_patient(REPORTED)}, 409, "don't disagree"),
        ("held", "choose-patient", {"patient": serialize_patient(REPORTED)}, 409, "no longer names"),
        ("reported", "confirm-patient", {"patient": serialize_patient(REPORTED)}, 409, "not known to disagree"),
        ("mismatched", "confirm-patient", {"patient": serialize_patient(FIRST)}, 409, "no longer names"),
        ("mismatched", "confirm-patient", {"patient": None}, 409, "no confirmation"),
        ("reported", "facts", {"patient_id": FIRST.id, **mgmt}, 409, "no longer names"),
        ("held", "facts", {"patient_id": SECOND.id, **mgmt}, 409, "whose study"),
        ("mismatched", "facts", {"patient_id": MISMATCHED.id, **mgmt}, 409, "whose study"),
        ("reported", "facts", {"patient_id": REPORTED.id, "name": "grade", "value": True}, 400, "`value`"),
    ):
        response = console.post_action(study, action, **body)
        assert (response.status_code, words in response.json()["error"]) == (status, True), (action, response.text)
    assert console.post("/api/studies/9.9/rerun").status_code == 404
    assert console.store.studies.list_studies() == before and not console.list_audit_events()


def test_an_entered_fact_overrules_the_feed_and_names_its_source(console):
    assert console.get_study("reported")["chart"]["facts"]["grade"]["value"] == 4
    assert console.post_action("reported", "facts", patient_id=REPORTED.id, name="grade", value=3).ok
    grade = console.get_study("reported")["chart"]["facts"]["grade"]
    assert (grade["value"], grade["source"], grade["rule"]) == (3, "local visitor (console)", "entered by hand")
    assert not console.get_row("reported").settled


def test_once_an_entry_is_removed_the_feed_holds_again(console):
    fact = {"patient_id": REPORTED.id, "name": "grade"}
    assert console.post_action("reported", "remove-fact", **fact).status_code == 409
    assert console.post_action("reported", "facts", **fact, value=3).ok
    assert console.post_action("reported", "facts", patient_id=REPORTED.id, name="karnofsky", value=70).ok
    revision = console.get_row("reported").revision
    assert console.post_action("reported", "remove-fact", **fact).ok
    facts = console.get_study("reported")["chart"]["facts"]
    assert (facts["grade"]["value"], facts["karnofsky"]["value"]) == (4, 70)
    assert console.get_row("reported").revision > revision


def test_a_fact_goes_to_the_chosen_patient_before_the_study_is_analysed_again(console):
    assert console.get_row("held").patient_id == SECOND.id
    assert console.get_study("held")["chart"] is None
    assert console.post_action("held", "choose-patient", patient=serialize_patient(FIRST)).ok
    assert console.get_study("held")["patient"] == serialize_patient(FIRST)
    assert console.post_action("held", "facts", patient_id=SECOND.id, name="grade", value=2).status_code == 409
    assert console.post_action("held", "facts", patient_id=FIRST.id, name="grade", value=2).ok
    assert [patient.id for patient, _ in console.store.entered_facts.list_facts([FIRST.id, SECOND.id])] == [FIRST.id]


def test_a_confirmation_brings_in_the_feed_until_it_is_taken_back(console):
    assert "diagnosis" not in console.get_study("mismatched")["chart"]["facts"]
    assert console.post_action("mismatched", "confirm-patient", patient=serialize_patient(MISMATCHED)).ok
    assert console.get_study("mismatched")["chart"]["facts"]["diagnosis"]["value"] == "glioblastoma"
    assert console.post_action("mismatched", "confirm-patient", patient=None).ok
    assert "diagnosis" not in console.get_study("mismatched")["chart"]["facts"]


def test_identity_cannot_be_confirmed_when_the_feed_itself_holds_two_people(console):
    console.store_message(
        hl7_messages.build_pathology_message(
            MISMATCHED.model_copy(update={"birth_date": date(1990, 1, 1)}), DAY, GLIOBLASTOMA
        )
    )
    response = console.post_action("mismatched", "confirm-patient", patient=serialize_patient(MISMATCHED))
    assert response.status_code == 409 and "several people" in response.text


def test_identity_cannot_be_confirmed_once_the_images_are_gone(console):
    console.store.images.delete_images(console.get_row("mismatched"))
    response = console.post_action("mismatched", "confirm-patient", patient=serialize_patient(MISMATCHED))
    assert response.status_code == 409 and "send the study again" in response.text


def test_one_correction_keeps_the_others_and_can_be_undone(console):
    console.receive_series(UIDS["held"], FIRST, create_cube_volumes(2)[0], "t2")
    assert console.post_action("held", "choose-patient", patient=serialize_patient(FIRST)).ok
    first_uid, second_uid = (series["series_uid"] for series in console.get_study("held")["series"])
    for uid, sequence in ((first_uid, "other"), (second_uid, "t1c"), (first_uid, "automatic")):
        assert console.post_action("held", "sequence", series_uid=uid, sequence=sequence).ok
    assert console.get_row("held").parsed_corrections.sequences == {second_uid: "t1c"}
    assert console.get_row("held").parsed_corrections.chosen_patient == FIRST


def test_a_study_whose_uid_holds_a_slash_can_be_opened_and_rerun(console):
    with pytest.warns(UserWarning, match="UI"):
        console.receive_series("2.25/7?x", FIRST, create_cube_volumes(2)[0], accession="ODD")
    assert 'href="/studies/2.25%2F7%3Fx"' in console.get("/").text
    assert "ODD" in console.get("/studies/2.25%2F7%3Fx").text
    assert console.post("/api/studies/2.25%2F7%3Fx/rerun").ok


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("karnofsky", " 80 ", 80),
        ("ki67", "12.5", 12.5),
        ("idh", "mutant", "mutant"),
        ("surgery_date", "2020-02", "2020-02"),
    ],
)
def test_a_typed_value_is_read(name, typed, value):
    assert repr(create_entered_fact(name, typed, "", "ada").value) == repr(value)


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        *(("karnofsky", "1"), ("grade", "2.5"), ("grade", "5"), ("age", "nan"), ("age", ""), ("mgmt", "positive")),
        *(("surgery_date", "2021-02-29"), ("surgery_date", "03/04/2020"), ("surgery_date", "2020-13"), ("height", "2")),
        ("death_date", str(date.today() + timedelta(days=2))),
    ],
)
def test_a_value_that_the_fact_cannot_take_is_refused(name, typed):
    with pytest.raises(InvalidInputError):
        create_entered_fact(name, typed, "", "ada")


def test_a_treatment_state_holds_on_its_day():
    assert create_entered_fact("treatment", "untreated", "2020-01-02", "ada").when == "2020-01-02"
    assert create_entered_fact("treatment", "untreated", "", "ada").when == str(date.today())


def test_an_action_from_a_page_that_is_out_of_date_is_refused(console):
    path = f"/api/studies/{UIDS['reported']}"
    stale = {"If-Match": f'"{console.get_study("reported")["progress"]["version"]}"'}
    assert console.post(f"{path}/withdraw", {"reason": "Wrong side."}, headers=stale).ok
    before = console.get_row("reported")
    for module in (actions, review):
        for route in module.router.routes:
            assert console.post(route.path_format.format(uid=UIDS["reported"]), headers=stale).status_code == 412
    assert console.get_row("reported") == before and before.withdrawn
    assert console.post(f"{path}/rerun", headers={"If-Match": console.get(f"{path}/progress").json()["version"]}).ok


def test_a_new_report_changes_the_version(console):
    before = console.get_study("reported")["progress"]["version"]
    console.store_message(hl7_messages.build_mgmt_message(REPORTED, DAY, "Methylated"))
    console.issue_report(UIDS["reported"], *create_cube_volumes())
    assert console.get_study("reported")["progress"]["version"] != before


def test_a_held_study_without_results_cannot_be_withdrawn(console):
    response = console.post_action("held", "withdraw", reason="Wrong.")
    assert response.status_code == 400 and "no results to withdraw" in response.text
    assert not console.get_row("held").withdrawn


def test_another_name_under_the_same_id_is_shown(console):
    def list_other_names(name):
        patient = MISMATCHED.model_copy(update={"name": name})
        console.receive_series(UIDS["mismatched"], patient, create_cube_volumes(2)[0], "t1")
        return console.get_study("mismatched")["identity"]["other_names"]

    assert list_other_names("Simulatéd^M") == []
    assert list_other_names("OTHER^Person")
    assert "also comes with another name" in console.get(f"/studies/{UIDS['mismatched']}").text


def test_a_repeated_event_is_entered_and_removed_by_its_date(console):
    for days in (200, 100):
        fact = {"name": "surgery_date", "value": str(DAY - timedelta(days=days)), "as_of": str(DAY)}
        assert console.post_action("reported", "facts", patient_id=REPORTED.id, **fact).ok
    assert console.post_action(
        "reported", "remove-fact", patient_id=REPORTED.id, name=f"surgery_date {fact['value']}"
    ).ok
    assert [fact["value"] for fact in console.get_study("reported")["entered"]] == [str(DAY - timedelta(days=200))]
    before_birth = {"name": "surgery_date", "value": "1950-01-01"}
    assert console.post_action("reported", "facts", patient_id=REPORTED.id, **before_birth).status_code == 400


def test_a_stray_image_does_not_rename_a_reported_study(console):
    console.receive_series(UIDS["reported"], FIRST, create_cube_volumes(2)[0], "t1")
    assert console.get_row("reported").patient_id == console.get_study("reported")["patient_id"] == REPORTED.id
    page = console.get(f"/studies/{UIDS['reported']}").text
    assert "They differ in: <b>patient ID, name, birth date, sex</b>" in page
    assert "<mark><bdi>born 1970-01-02</bdi></mark>" in page
