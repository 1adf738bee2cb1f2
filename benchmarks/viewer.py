"""In Chromium: the first of 620 slices against its page's load, and a patient page of 30 studies against one."""

import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import SimpleITK as sitk
from playwright.sync_api import Page

from benchmarks.table import BenchmarkRow, print_table
from gbm_cds.domain.images import MR_CLASSES, Instance
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.sequences import SEQUENCES
from tests.support.browser import launch_chromium
from tests.support.requirements import require_shared_data
from tests.web.browser_steps import TIMEOUT_MS, wait_for_viewer
from tests.web.console_site import DAY, ConsoleSite

REPEATS, STUDY_COUNT = 7, 30
STUDY_UID, SINGLE_UID = "2.25.1", "2.25.100"
LOAD_SECONDS = "performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd / 1000"
PREVIEW_SECONDS = (
    "performance.getEntriesByType('resource').find(e => e.name.endsWith('preview.jpg')).responseEnd / 1000"
)


def rows() -> Iterator[BenchmarkRow]:
    with (
        tempfile.TemporaryDirectory() as directory,
        ConsoleSite(Path(directory)).serve_console() as console,
        launch_chromium() as browser,
    ):
        course_uid = _populate_site(console)
        page = browser.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        samples = defaultdict(list)
        for uid in (SINGLE_UID, course_uid) * 3 * REPEATS:
            started = time.process_time()
            page.goto(f"{console.url}/patients/{uid}")
            samples[f"{uid} CPU"].append(time.process_time() - started)
            samples[uid].append(page.evaluate(LOAD_SECONDS))
        for _ in range(REPEATS):
            for name, seconds in _time_study_page(page, console).items():
                samples[name].append(seconds)
        medians = {name: statistics.median(values) for name, values in samples.items()}
        load = medians["load"]
        yield BenchmarkRow("First slice of 620", medians["preview"], "the page's load", load, 1 / 3, "the preview")
        yield BenchmarkRow("The interactive viewer", medians["viewer"], "the page's load", load, note="software WebGL")
        work = f"Patient page, {STUDY_COUNT} studies"
        yield BenchmarkRow(work, medians[course_uid], "one study", medians[SINGLE_UID], 0.5, "in the browser")
        yield BenchmarkRow(
            work, medians[f"{course_uid} CPU"], "one study", medians[f"{SINGLE_UID} CPU"], note="server CPU"
        )


def _time_study_page(page: Page, console: ConsoleSite) -> dict[str, float]:
    page.goto(f"{console.url}/studies/{STUDY_UID}")
    wait_for_viewer(page)
    viewer_seconds = page.evaluate("performance.getEntriesByName('viewer-idle')[0].startTime / 1000")
    seconds = {"load": page.evaluate(LOAD_SECONDS), "preview": page.evaluate(PREVIEW_SECONDS), "viewer": viewer_seconds}
    page.goto("about:blank")
    return seconds


def _populate_site(console: ConsoleSite) -> str:
    """Store a real study, and copies of its analysis and report for two more patients. Return the last UID."""
    paths = {path.name.partition(".")[0]: path for path in require_shared_data("mri/brats_full").rglob("*.nii.gz")}
    for sequence in SEQUENCES:
        console.receive_series(STUDY_UID, Patient(id="SIM-1"), sitk.ReadImage(paths[sequence]), sequence)
    backdrop = sitk.Cast(sitk.RescaleIntensity(sitk.ReadImage(paths["flair"])), sitk.sitkUInt8)
    console.issue_report(STUDY_UID, backdrop, sitk.ReadImage(paths["seg"]) > 0)
    store = console.store
    analysis, issued = store.studies.get_study(STUDY_UID).parsed_analysis, store.reports.get_latest_report(STUDY_UID)
    for index in range(STUDY_COUNT + 1):
        patient = Patient(id="SIM-COURSE" if index else "SIM-SINGLE")
        uid, day = f"2.25.{100 + index}", DAY - timedelta(days=60 * index)
        study = analysis.study.model_copy(update={"uid": uid, "patient": patient, "day": day})
        store.images.save_instance(Instance(uid="1", sop_class=MR_CLASSES[0], study=study, series_uid="1"))
        store.studies.save_analysis(store.studies.get_study(uid), analysis.model_copy(update={"study": study}))
        report = issued.report.model_copy(update={"study_uid": uid, "patient_id": patient.id, "study_date": day})
        assert store.reports.add_report(
            store.studies.get_study(uid), issued.model_copy(update={"report": report}), "", {}
        )
        console.set_state(uid, "reported", "Report 1 is current.")
    assert len(console.get(f"/api/patients/{uid}").json()["timeline"]) == STUDY_COUNT
    return uid


if __name__ == "__main__":
    print_table(rows())
