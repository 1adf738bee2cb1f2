from datetime import timedelta

from gbm_cds.demo import hl7_messages
from tests.web.console_site import DAY, FIRST, REPORTED, UIDS, create_cube_volumes


def test_the_timeline_holds_the_patients_studies_treatments_and_markers_by_date(console):
    days = {number: DAY - timedelta(days=number) for number in (10, 100, 200, 300)}
    volume, labels = create_cube_volumes()
    for uid, patient, day in (("2.25.7", REPORTED, 100), ("2.25.8", REPORTED, 300), ("2.25.9", FIRST, 200)):
        console.receive_series(uid, patient, volume, day=days[day])
    console.issue_report("2.25.7", volume, labels * 0)
    console.store.studies.request_withdrawal("2.25.8", "Wrong side.", "ada")
    console.set_state("2.25.8", "withdrawn", "Withdrawn: Wrong side.")
    console.store_message(hl7_messages.build_mgmt_message(REPORTED, days[10], "Methylated"))
    assert console.post_action(
        "reported", "facts", patient_id=REPORTED.id, name="radiotherapy_date", value=str(days[200])
    ).ok

    timeline = console.get("/api/patients/2.25.7").json()["timeline"]
    assert [entry["date"] for entry in timeline] == sorted((entry["date"] for entry in timeline), reverse=True)
    studies = {entry["study_uid"]: entry for entry in timeline if entry["study_uid"]}
    assert list(studies) == [UIDS["reported"], "2.25.7", "2.25.8"]
    assert studies[UIDS["reported"]]["kind"] == "mri" and "16 mL" in studies[UIDS["reported"]]["details"][-1]
    assert "0 mL" not in str(studies["2.25.7"]["details"]) and console.get(studies["2.25.7"]["pdf"]).ok
    assert (studies["2.25.8"]["details"], studies["2.25.8"]["pdf"]) == (["Withdrawn: Wrong side."], None)
    dated = {(entry["date"], entry["kind"]): entry["details"] for entry in timeline}
    assert dated[str(days[10]), "pathology"] == ["MGMT promoter: methylated"]
    assert (str(days[200]), "radiotherapy") in dated
    assert "Radiotherapy" in console.get("/patients/2.25.7").text


def test_there_is_no_course_while_it_is_unsettled_whose_study_it_is(console):
    assert console.get(f"/patients/{UIDS['held']}").status_code == 409


def test_a_fact_entered_on_an_older_scan_says_where_it_goes(console):
    console.receive_series("2.25.7", REPORTED, create_cube_volumes(2)[0], day=DAY - timedelta(days=100))
    response = console.post("/api/studies/2.25.7/facts", {"patient_id": REPORTED.id, "name": "karnofsky", "value": 80})
    assert f"current report, on the study of {DAY}" in response.json()["done"]
