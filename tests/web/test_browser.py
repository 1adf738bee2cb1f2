"""Each action, as an administrator does it in Chromium."""

import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from gbm_cds.demo import hl7_messages
from gbm_cds.demo.slide_writer import SimulatedSlideMetadata, write_slide
from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.images import Study
from gbm_cds.domain.slide import SlideMap, SlideMeasurement, SlidePrediction, SlideResult
from gbm_cds.models.registry import ModelRegistry
from gbm_cds.pipeline.measurement import select_segmenter_model
from gbm_cds.pipeline.report_builder import ReportBuilder
from gbm_cds.slide.visualization.rendering import build_colour_table
from gbm_cds.web import viewer_assets
from tests.support.requirements import require_program
from tests.support.service import wait_until
from tests.web.browser_steps import (
    click_button,
    require_viewer_libraries,
    select_colour,
    take_screenshot,
    wait_for_viewer,
)
from tests.web.console_site import (
    BY_FORMULA,
    DAY,
    FIRST,
    MARKUP,
    MISMATCHED,
    PASSWORD,
    REPORTED,
    UIDS,
    create_cube_volumes,
)

pytestmark = pytest.mark.slow
LOCAL = "local visitor (console)"


@pytest.fixture(autouse=True)
def omit_viewer(request, monkeypatch, tmp_path):
    """Software WebGL takes seconds a page, so a test gets the viewer only if it asks for `viewer`."""
    if "viewer" not in request.fixturenames:
        monkeypatch.setattr(viewer_assets, "VENDOR_DIRECTORY", tmp_path)


@pytest.fixture
def viewer():
    require_viewer_libraries()


def open_study(page, console, name):
    page.goto(f"{console.url}/studies/{UIDS[name]}")


def test_a_study_is_searched_rerun_and_polled(page, console):
    page.goto(console.url)
    page.get_by_label("Search").fill("simulated, mü")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="模擬").click()
    expect(page.locator("#status")).to_contain_text("No series was recognised as FLAIR.")
    page.wait_for_load_state()
    before = console.get_row("declined")
    click_button(page, "Rerun", "queued")
    assert console.get_row("declined").image_revision == before.image_revision + 1
    assert console.list_audit_events() == [(LOCAL, "Asked for a rerun.")]
    console.set_state(UIDS["declined"], "failed", "It ran out of time.")
    expect(page.locator("#status")).to_contain_text("It ran out of time.")


def test_a_report_is_sent_again_and_then_withdrawn(page, console):
    open_study(page, console, "reported")
    assert not console.store.deliveries.count_backlog()
    click_button(page, "Resend", "Report 1 is queued")
    assert {row.destination for row in console.store.deliveries.count_backlog()} == {"pacs", "ehr"}
    page.get_by_text("Withdraw the results").click()
    page.get_by_label("Reason").fill("The outline is on the wrong side.")
    click_button(page, "Withdraw", "withdrawal is queued")
    assert console.get_row("reported").withdrawn == "The outline is on the wrong side."
    page.get_by_role("link", name="Audit trail").click()
    expect(page.locator("tbody tr")).to_contain_text(["on the wrong side", "send report 1 again"])


def test_a_sequence_is_corrected(page, console):
    open_study(page, console, "declined")
    page.get_by_label("Sequence of series 3").select_option(label="FLAIR")
    click_button(page, "Set", "as FLAIR")
    series_uid = console.store.images.list_instances(UIDS["declined"])[0].series_uid
    assert console.get_row("declined").parsed_corrections.sequences == {series_uid: "flair"}
    assert console.list_audit_events() == [(LOCAL, "Marked series 3 (AX T2 TSE) as FLAIR.")]
    expect(page.locator("#series")).to_contain_text("set by hand")


def test_a_fact_is_refused_then_entered_and_another_corrected(page, console):
    open_study(page, console, "reported")
    value = page.get_by_label("Value").locator("visible=true")
    page.get_by_label("Fact", exact=True).select_option(label="Karnofsky score")
    value.fill("800")
    page.get_by_role("button", name="Enter fact").click()
    expect(page.get_by_role("alert")).to_contain_text("from 0 to 100")
    value.fill("80")
    click_button(page, "Enter fact", "entered")
    page.get_by_label("Fact", exact=True).select_option(label="IDH")
    value.select_option("mutant")
    page.get_by_role("button", name="Enter fact").click()
    expect(page.locator("#facts tr", has_text="IDH").first.locator("td")).to_contain_text(["mutant", LOCAL])
    entered = {fact.name: fact.value for _, fact in console.store.entered_facts.list_facts([REPORTED.id])}
    assert entered == {"idh": "mutant", "karnofsky": 80}
    assert console.list_audit_events() == [(LOCAL, "Entered karnofsky."), (LOCAL, "Entered idh.")]
    page.get_by_label("Entry to remove").select_option("idh")
    click_button(page, "Remove entry", "removed")
    expect(page.locator("#facts tr", has_text="IDH").first).to_contain_text("wildtype")
    assert console.list_audit_events()[-1] == (LOCAL, "Removed the entered idh.")


def test_a_held_study_gets_its_patient(page, console):
    page.goto(f"{console.url}/?view=attention")
    page.get_by_role("link", name="SIMULATED, Second").click()
    page.wait_for_load_state()
    page.locator("tr", has_text="SIMULATED, Second").get_by_role("button").click()
    expect(page.locator("#done")).to_contain_text("Chose patient SIM-SECOND'\"><b>")
    click_button(page, "Choose this patient", "Chose patient SIM-FIRST")
    assert (console.get_row("held").parsed_corrections.chosen_patient, console.get_row("held").state) == (
        FIRST,
        "received",
    )
    assert len(console.list_audit_events()) == 2


def test_a_patient_is_confirmed_against_the_feed_and_that_is_taken_back(page, console):
    open_study(page, console, "mismatched")
    expect(page.locator("#identity tr")).to_contain_text(["born 1955-07-08", "born 1955-08-07"])
    click_button(page, "They are the same person", "Confirmed")
    assert console.get_row("mismatched").parsed_corrections.confirmed_patient == MISMATCHED
    expect(page.locator("#facts")).to_contain_text("glioblastoma")
    click_button(page, "Take it back", "Took back")
    assert console.get_row("mismatched").parsed_corrections.confirmed_patient is None
    assert len(console.list_audit_events()) == 2


def test_a_viewer_signs_in_and_sees_the_report_its_images_and_no_actions(page, secured_console):
    open_study(page, secured_console, "reported")
    page.get_by_label("Name").fill("vera")
    page.get_by_label("Password").fill("not the password")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    page.get_by_label("Password").fill(PASSWORD)
    click_button(page, "Sign in", "Signed in")
    expect(page.locator("#report")).to_contain_text("16 mL")  # 128 voxels of 4 by 4 by 8 mm
    expect(page.locator("#pictures img").first).to_have_js_property("naturalWidth", 512)
    expect(page.locator("#shadow tbody tr")).to_contain_text("shadow Predicted MGMT methylation 37%")
    expect(page.locator("#report")).not_to_contain_text("Predicted MGMT")
    expect(page.locator("main form")).to_have_count(0)
    click_button(page, "Sign out", "Signed out")
    expect(page.locator("h1")).to_have_text("Sign in")


def test_markup_in_names_and_report_text_stays_text_in_the_page_and_the_pdf(page, console):
    uid, reason = UIDS["reported"], f"{MARKUP} #text(red)[*bold*] </pre>"
    builder = ReportBuilder(
        console.configuration,
        console.store.files.get_result_directory(uid),
        console.store.reports.get_latest_report(uid),
    )
    assert console.store.reports.add_report(console.get_row("reported"), builder.build_withdrawal(reason, []), "", {})
    page.goto(console.url)
    expect(page.get_by_role("link", name=MARKUP)).to_have_count(1)
    assert page.locator("main script").count() == 0
    open_study(page, console, "reported")
    for selector in ("h1", ".conclusion", "#report pre", "#facts blockquote", "#series", "#timeline"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    assert page.locator("main script").count() == 0
    with page.expect_download() as download:
        page.get_by_role("link", name="Download PDF").click()
    command = [require_program("pdftotext", "poppler-utils"), "-raw", download.value.path(), "-"]
    text = "".join(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "".join(reason.split()) in text and text.count("".join(MARKUP.split())) >= 2


def test_a_page_on_another_port_of_this_machine_can_do_nothing(browser, console, tmp_path):
    rerun = f"{console.url}/api/studies/{UIDS['reported']}/rerun"
    (tmp_path / "index.html").write_text(f'<form method="post" action="{rerun}"><button>Go</button></form>')
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as second_server, browser.new_page() as page:
        threading.Thread(target=second_server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{second_server.server_port}/")
        script = "url => fetch(url, {method: 'POST', headers: {'Content-Type': 'application/json'}, body: '{}'})"
        assert page.evaluate(f"{script}.then(() => 'answered', () => 'blocked')", rerun) == "blocked"
        page.get_by_role("button").click()
        expect(page.locator("body")).to_contain_text("no requests from other sites")
        second_server.shutdown()
    assert not console.list_audit_events()


def test_a_page_that_is_being_edited_reports_a_change_and_its_action_is_refused(page, console):
    open_study(page, console, "reported")
    page.get_by_label("Fact", exact=True).select_option(label="IDH")
    console.store.studies.request_withdrawal(UIDS["reported"], "Wrong side.", "ada")
    expect(page.locator("#changed")).to_contain_text("This study has changed")
    page.get_by_role("button", name="Rerun").click()
    expect(page.locator("#actions").get_by_role("alert")).to_contain_text("nothing was done")
    assert console.get_row("reported").withdrawn


def test_an_open_page_shows_a_new_report(page, console):
    open_study(page, console, "reported")
    console.store_message(hl7_messages.build_mgmt_message(REPORTED, DAY, "Methylated"))
    console.issue_report(UIDS["reported"], *create_cube_volumes())
    expect(page.locator("#report h2")).to_contain_text("Report 2")


def test_no_page_has_a_column_off_a_phones_screen(page, console):
    console.post_action("reported", "resend")
    page.set_viewport_size({"width": 390, "height": 800})
    study_paths = [f"/studies/{uid}" for uid in UIDS.values()]
    for path in ("/", "/health", "/audit", "/models", f"/patients/{UIDS['reported']}", *study_paths):
        page.goto(console.url + path)
        right_edges = (
            "cells => cells.filter(cell => cell.checkVisibility()).map(cell => cell.getBoundingClientRect().right)"
        )
        assert max(page.locator("td, h1, button, select, header a").evaluate_all(right_edges)) <= 390, path


def press_tab_until(page, selector, key="Tab"):
    for _ in range(80):
        page.keyboard.press(key)
        if page.locator(selector).and_(page.locator(":focus")).count():
            return
    pytest.fail(f"{key} does not reach {selector}")


def sign_in_by_keyboard(page, console, name):
    page.goto(console.url)
    press_tab_until(page, "[name=name]")
    page.keyboard.type(name)
    page.keyboard.press("Tab")
    page.keyboard.type(f"{PASSWORD}\n")
    expect(page.locator("#done")).to_contain_text("Signed in")


def test_tab_reaches_every_control_of_every_page_and_the_focus_is_visible(page, secured_console):
    sign_in_by_keyboard(page, secured_console, "ada")
    model_path = "/models/tumour_volume/" + select_segmenter_model(ModelRegistry()).identity.version
    study_paths = [f"/studies/{uid}" for uid in UIDS.values()]
    for path in ("/", "/health", "/audit", "/models", model_path, f"/patients/{UIDS['reported']}", *study_paths):
        assert page.goto(secured_console.url + path).ok
        control_count = page.evaluate("""() => {
            document.querySelectorAll("details").forEach(details => details.open = true)
            const controls = [...document.querySelectorAll("a[href], button, input, select, textarea, summary")]
            window.unreached = new Set(controls.filter(control => control.checkVisibility() && !control.disabled))
            addEventListener("keyup", () => {
                const style = getComputedStyle(document.activeElement)
                if (style.outlineStyle !== "none") unreached.delete(document.activeElement)
            })
            return unreached.size
        }""")
        assert control_count >= 5, path
        for _ in range(control_count + 20):  # a date field has several stops
            page.keyboard.press("Tab")
        assert page.evaluate("[...unreached].map(control => control.outerHTML)") == [], path


def test_a_study_is_found_and_accepted_with_the_keyboard_alone(page, secured_console):
    sign_in_by_keyboard(page, secured_console, "rita")
    press_tab_until(page, "[name=search]")
    page.keyboard.type(f"{REPORTED.id}\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    press_tab_until(page, "tbody a")
    page.keyboard.press("Enter")
    expect(page.locator("#report")).to_be_visible()
    page.wait_for_load_state()
    press_tab_until(page, "button:has-text('Accept report 1')")
    page.keyboard.press("Enter")
    expect(page.locator("#done")).to_contain_text("is accepted")


def test_an_outline_is_corrected_with_the_keyboard_alone(page, console, viewer):
    open_study(page, console, "reported")
    wait_for_viewer(page)
    press_tab_until(page, "[data-control=brush] summary")
    page.keyboard.press("Enter")
    press_tab_until(page, "[data-control=pen]")
    page.keyboard.press("ArrowDown")
    press_tab_until(page, "[data-pane=current] canvas", "Shift+Tab")
    wait_for_viewer(page)
    for key in ("PageDown", "PageDown", "PageDown", "ArrowLeft", "Space"):
        page.keyboard.press(key)
    assert select_colour(take_screenshot(page.locator("[data-pane=current] canvas")), (240, 228, 66)).any()
    press_tab_until(page, "[data-control=save]")
    page.keyboard.press("Enter")
    expect(page.locator("#done")).to_contain_text("Corrected the outline on the FLAIR")


def test_a_slide_is_zoomed_to_its_pixels_with_the_heatmap_over_the_tissue(page, console, viewer, tmp_path, monkeypatch):
    """The slide is pink, with stripes too fine for the thumbnail; its map is 100% in the right half."""
    pixels = np.zeros((1024, 2048, 3), np.uint8)
    pixels[:] = np.where((np.arange(2048) // 2 % 2)[:, None], (240, 200, 230), (160, 80, 170))
    for path in write_slide(
        tmp_path / "slide", SimulatedSlideMetadata(Study(uid="2.25.9", patient=FIRST)), pixels, 2.0
    ):
        console.store.images.save_instance(read_instance(path))
    prediction = SlidePrediction(finding="predicted_grade_4", model=BY_FORMULA, probability=0.9)
    files = {"values": "values.png", "heatmap": "", "gallery": ""}
    maps = (SlideMap(prediction=prediction, meaning="probability", top_regions=(), **files),)

    def write_measurement(task, key):
        (directory := console.store.files.get_result_directory("2.25.9") / key).mkdir(parents=True)
        Image.new("RGB", (256, 128), (200, 140, 200)).save(directory / "thumbnail.png")
        Image.fromarray(np.tile(np.uint8([0, 255]).repeat(128), (128, 1))).save(directory / "values.png")
        result = SlideResult(slide=task.slides[0], downsample=8, thumbnail="thumbnail.png", maps=maps)
        return SlideMeasurement(fingerprint="", slides=(result,)).model_dump_json()

    console.save_analysis("2.25.9", write_measurement)
    assert console.get("/api/studies/2.25.9/slides").json()["slides"][0]["layers"] == []  # no report has its finding
    monkeypatch.setattr("gbm_cds.web.slide_viewer._list_reported_maps", lambda _, result: result.maps)
    page.goto(f"{console.url}/studies/2.25.9")
    canvas = page.locator("#slide-viewer [data-control=canvas]")

    tissue = pixels.mean((0, 1))

    def read_middle_row():
        screenshot = take_screenshot(canvas)
        return screenshot[len(screenshot) // 2]

    def has_map_on_right_half():
        left, right = (half[20:-20] for half in np.array_split(read_middle_row(), 2))
        blended = 0.55 * tissue + 0.45 * build_colour_table()[255]
        return np.allclose(left.mean(0), tissue, atol=8) and np.allclose(right.mean(0), blended, atol=8)

    wait_until(has_map_on_right_half)
    page.get_by_label("Layer").select_option(label="None")
    for _ in range(3):
        page.get_by_role("button", name="Zoom in").click()
    wait_until(lambda: np.allclose((row := read_middle_row()).mean(0), tissue, atol=8) and row[:, 1].std() > 35)
