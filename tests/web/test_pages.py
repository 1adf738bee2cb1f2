import subprocess
import sys
import time
from html import escape
from io import BytesIO

import numpy as np
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from gbm_cds.config.settings import Destination, StorageSettings, WaitSettings
from gbm_cds.delivery.transports import create_transports
from gbm_cds.demo import hl7_messages
from gbm_cds.demo.peers import SimulatedPacs
from gbm_cds.domain.person_names import format_person_name
from gbm_cds.models.card import Metric
from gbm_cds.store.deliveries import DeliveryRepository
from tests.support.service import wait_until
from tests.web.console_site import DAY, FIRST, MARKUP, REPORTED, UIDS, create_cube_volumes
from tests.web.study_rows import add_simulated_studies

REFUSED = "the PACS refused the association"


def get_faults(console):
    return {check["part"] for check in console.get("/api/health").json()["checks"] if check["status"] == "fault"}


def get_gauges(console):
    families = text_string_to_metric_families(console.get("/metrics").text)
    return {(item.name, *item.labels.values()): item.value for family in families for item in family.samples}


def fail_delivery(console):
    console.post_action("reported", "resend")
    rows = console.store.deliveries.list_due_deliveries("pacs", 100)
    console.store.deliveries.mark_failed(rows, REFUSED, time.time())
    return rows


def test_an_empty_site_has_every_page(serve):
    console = serve(empty=True, pacs=None, ehr=None)
    for path, words in {
        "/": "No study has",
        "/health": "name no PACS",
        "/audit": "Nobody",
        "/models": "shadow",
    }.items():
        assert words in console.get(path).text
    assert not get_faults(console)


def test_the_worklist_picks_out_what_needs_attention(console):
    response = console.get("/api/studies?view=attention").json()
    assert [study["study_uid"] for study in response["studies"]] == [UIDS["held"]]
    assert response["needing_attention"] == 1


def test_the_next_page_follows_from_the_last(serve):
    console = serve(empty=True)
    rows = add_simulated_studies(console.store.database, range(100, 170))
    first = console.get("/api/studies").json()
    second = console.get("/api/studies", params={"after": first["older"]}).json()
    assert [item["study_uid"] for item in first["studies"] + second["studies"]] == [row["uid"] for row in rows[::-1]]
    assert second["older"] is None
    for query in ("after=soon", "view=best", "search=%00"):
        assert console.get(f"/api/studies?{query}").status_code == 400


def test_a_study_without_a_result_says_why(console):
    page = console.get(f"/studies/{UIDS['declined']}").text
    assert "Why is there no result?" in page and "No series was recognised as FLAIR." in page
    assert "Why is there no result?" not in console.get(f"/studies/{UIDS['reported']}").text


def test_a_result_that_does_not_arrive_is_shown_wherever_one_would_look(console):
    assert not get_faults(console)
    rows = fail_delivery(console)
    assert REFUSED in console.get("/api/studies?view=reported").json()["studies"][0]["undelivered"]
    assert f"has not reached pacs yet: {REFUSED}" in console.get(f"/studies/{UIDS['reported']}").text
    assert get_faults(console) == {"destination:pacs"}
    assert get_gauges(console)["gbm_cds_outbox_files", "pacs"] == len(rows)
    console.store.files.pause_flag.touch()
    assert "Delivery is paused" in console.get(f"/studies/{UIDS['reported']}").text


def test_a_silent_feed_a_full_disk_and_a_stalled_scheduler_are_faults(serve):
    console = serve(wait=WaitSettings(silent_feed_minutes=1e-6), storage=StorageSettings(least_free_gb=1e9))
    assert console.get("/healthz").json() == {"status": "ok"}
    console.ticking = False
    assert get_faults(console) == {"feed", "disk", "scheduler"}
    assert "Silent for over" in console.get("/").text
    assert console.get("/healthz").status_code == 503
    assert get_gauges(console)["gbm_cds_fault", "feed"] == 1


def test_a_feed_that_never_began_is_a_fault_where_there_is_an_ehr(serve):
    assert get_faults(serve(empty=True, wait=WaitSettings(silent_feed_minutes=1e-6))) == {"feed"}


def test_metrics_count_studies_and_name_nobody(console):
    fail_delivery(console)
    values = get_gauges(console)
    assert [values["gbm_cds_studies", state] for state in ("reported", "held", "failed")] == [1, 1, 0]
    text = console.get("/metrics").text
    assert not any(word in text for word in ("SIM", "Zebulon", "ACC", "2.25.", "lioblastoma", REFUSED))


def test_a_destinations_secrets_are_not_shown(serve):
    archive = Destination(name="slides", url="https://ada:secret@slides.example/web", authorization="Bearer secret")
    text = serve(empty=True, destination=(archive,)).get("/health").text
    assert "slides.example" in text and "secret" not in text


def test_the_report_and_its_images_are_served(console):
    study, directory = console.get_study("reported"), console.store.files.get_result_directory(UIDS["reported"])
    assert console.get(study["reports"][0]["pdf"]).content == (directory / "report-1/report.pdf").read_bytes()
    urls = study["pictures"]["Outlines"]
    assert len(urls) == 2
    pixels = np.asarray(Image.open(BytesIO(console.get(urls[0]).content)))
    # The cube's upper edge is at row 8 of 32, drawn 16 times the size.
    assert pixels[8 * 16, 22 * 16].tolist() == [240, 228, 66] and pixels[400, 100].tolist() == [90] * 3
    (directory / "report-1/report.png").unlink()
    for name in ("1/overlay/0.png", "1/overlay/3.png", "1/segmentation/1.png", "2/report.pdf", "1/report.png"):
        assert console.get(f"/api/studies/{UIDS['reported']}/reports/{name}").status_code == 404


def test_a_report_on_a_study_that_now_names_another_patient_is_flagged(console):
    assert "another person" not in console.get(f"/studies/{UIDS['reported']}").text
    console.store.images.delete_images(console.get_row("reported"))
    console.receive_series(UIDS["reported"], FIRST, create_cube_volumes(2)[0])
    assert "another person" in console.get(f"/studies/{UIDS['reported']}").text


def test_sources_that_disagree_are_shown_side_by_side(console):
    for day, result in ((DAY, "Methylated"), (DAY.fromordinal(DAY.toordinal() + 1), "Unmethylated")):
        console.store_message(hl7_messages.build_mgmt_message(REPORTED, day, result))
    page = console.get(f"/studies/{UIDS['reported']}").text
    assert page.count("sources disagree; not used") == 2


def test_markup_is_escaped_on_every_page(console):
    console.post_action("reported", "withdraw", reason=MARKUP)
    for path in ("/", f"/?search={MARKUP}", f"/studies/{UIDS['reported']}", "/audit"):
        page = console.get(path).text
        assert escape(MARKUP) in page and MARKUP not in page, path


def test_names_are_written_for_people():
    assert format_person_name("Yamada^Tarou^^Dr=山田^太郎") == "Yamada, Tarou Dr / 山田, 太郎"
    assert [format_person_name(name) for name in ("Sukarno", "^^")] == ["Sukarno", "No name"]


def test_a_model_is_scored_on_the_sites_patients_only_on_request(console, monkeypatch):
    path = "/models/survival_5_years/shipped-1"
    assert console.get(f"/api{path}").json()["local_figures"] is None
    assert "Not scored yet" in console.get(f"{path}?local=true").text
    figure = Metric(name="C-index here", value=0.6123, interval=(0.5, 0.7), patients=41)
    monkeypatch.setattr("gbm_cds.training.evaluation.local_scores.compute_local_metrics", lambda *_: [figure])
    assert all(words in console.get(f"{path}?local=true").text for words in ("C-index here", "0.612", "0.500 to 0.700"))
    assert (
        console.get("/models/survival_5_years/site-9").status_code == console.get("/models/none/1").status_code == 404
    )


def test_a_fault_puts_no_patient_data_in_the_log_or_the_response(console, monkeypatch, caplog):
    def raise_error(*_):
        raise ValueError(REPORTED.id)

    monkeypatch.setattr(DeliveryRepository, "count_backlog", raise_error)
    response = console.get("/")
    assert response.status_code == 500 and console.get("/healthz").ok
    assert "ValueError" in caplog.text and "SIM-" not in caplog.text + response.text


def test_the_console_imports_no_torch():
    check = "import sys, gbm_cds.web.app, gbm_cds.training.evaluation.local_scores; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "False\n"


def test_the_openapi_schema_types_every_json_response(console):
    schema = console.get("/api/openapi.json").json()
    contents = [
        operation["responses"]["200"].get("content") for path in schema["paths"].values() for operation in path.values()
    ]
    assert len(contents) > 25
    assert all("#/components/schemas/" in str(content) for content in contents if content)
    study = console.get_study("reported")
    assert set(schema["components"]["schemas"]["StudyResponse"]["properties"]) == set(study)
    assert "withdrawn" not in study["report"]


def test_a_pdf_is_named_after_its_patient_and_study(console):
    response = console.get(console.get_study("reported")["reports"][0]["pdf"])
    assert f'filename="SIM-REPORTED_{DAY}_ACC1_report-1.pdf"' in response.headers["Content-Disposition"]


def test_a_declined_or_withdrawn_study_says_what_to_do(console):
    assert "set its sequence" in console.get(f"/studies/{UIDS['declined']}").text
    console.post_action("reported", "withdraw", reason="Wrong side.")
    console.set_state(UIDS["reported"], "withdrawn", "Withdrawn: Wrong side.")
    assert "rerun lifts the withdrawal and issues" in console.get(f"/studies/{UIDS['reported']}").text


def test_a_stopped_pacs_is_a_fault_though_nothing_is_queued(serve, tmp_path, monkeypatch):
    def get_status():
        checks = console.get("/api/health").json()["checks"]
        return next(check["status"] for check in checks if check["part"] == "destination:pacs")

    monkeypatch.setattr("gbm_cds.web.api.HEALTH_MAX_AGE_SECONDS", 0)
    pacs = SimulatedPacs(tmp_path / "pacs")
    try:
        console = serve(empty=True, pacs=str(pacs.peer), ehr=None)
        assert get_status() == "idle"
        console.transports |= create_transports(console.configuration.settings)
        wait_until(lambda: get_status() == "ok")
    finally:
        pacs.stop()
    wait_until(lambda: get_status() == "fault")
    assert get_gauges(console)["gbm_cds_fault", "destination:pacs"] == 1
