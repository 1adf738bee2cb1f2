"""The manual's screenshots, from a daemon with simulated patients: `python -m tests.web.screenshots docs/images`."""

import sys
import tempfile
from datetime import date, timedelta
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from gbm_cds.demo import hl7_messages
from gbm_cds.demo.head_phantom import HeadPhantom, SimulatedTumour
from gbm_cds.demo.scanner import SimulatedVisit, simulate_scan
from gbm_cds.domain.patient import Patient
from gbm_cds.web.users import UserFile
from tests.support.browser import launch_chromium
from tests.support.scans import write_series
from tests.support.service import start_test_services
from tests.web.browser_steps import TIMEOUT_MS, click_button, wait_for_viewer
from tests.web.console_site import GLIOBLASTOMA, PASSWORD, create_cube_volumes

SEQUENCES = ("t1c", "flair")
PATIENTS = [
    Patient(
        id=f"SIM-00{number}",
        name=f"SIMULATED^Patient {number}",
        birth_date=date(1978 - 3 * number, number, 4),
        sex="female",
    )
    for number in (1, 2, 3)
]


def create_visit(patient, days_ago, number):
    return SimulatedVisit(patient, date.today() - timedelta(days=days_ago), f"SIM-MR{number}", f"2.25.{number}")


def populate_site(service, directory):
    """Send a study without a FLAIR, a study of two patients, and a growing tumour's two scans. Return the last two."""
    volume = create_cube_volumes()[0]
    for index, (patient, number) in enumerate(((PATIENTS[0], 1), (PATIENTS[0], 2), (PATIENTS[1], 2))):
        service.send_images(write_series(create_visit(patient, 1, number), directory / str(index), "t2", volume))
    visits = [create_visit(PATIENTS[2], 120, 3), create_visit(PATIENTS[2], 2, 4)]
    service.send_messages(
        hl7_messages.build_pathology_message(PATIENTS[2], visits[0].day - timedelta(days=100), GLIOBLASTOMA)
    )
    for visit, radius_mm in zip(visits, (18, 26), strict=True):
        head = HeadPhantom.create_with_tumours(SimulatedTumour((32, -18, 26), radius_mm))
        for sequence in SEQUENCES:
            image = simulate_scan(head, sequence, np.random.default_rng(radius_mm))
            service.send_images(write_series(visit, directory / visit.accession / sequence, sequence, image))
        service.wait_until_settled(visit.study_uid)
    return visits


def save_screenshot(page, path):
    screenshot = Image.open(BytesIO(page.screenshot())).convert("RGB")
    screenshot.quantize(256, Image.Quantize.MAXCOVERAGE, 2).save(path, optimize=True)


def save_screenshots(target):
    with (
        tempfile.TemporaryDirectory() as directory,
        start_test_services(Path(directory), expected=SEQUENCES) as service,
        launch_chromium() as browser,
    ):
        earlier, current = populate_site(service, Path(directory))
        UserFile(service.site).add_user("reviewer", "reviewer", PASSWORD)
        page, url = browser.new_page(viewport={"width": 1280, "height": 800}), f"http://127.0.0.1:{service.web_port}"
        page.set_default_timeout(TIMEOUT_MS)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        page.get_by_label("Name").fill("reviewer")
        page.get_by_label("Password").fill(PASSWORD)
        click_button(page, "Sign in", "Signed in")
        page.goto(f"{url}/studies/{earlier.study_uid}")
        click_button(page, "Set this scan as the baseline", "now the baseline")
        service.wait_until_settled(current.study_uid)
        page.goto(f"{url}/studies/{current.study_uid}")
        page.locator("[data-control=earlier]").select_option(earlier.study_uid)
        wait_for_viewer(page)
        save_screenshot(page, target / "console-viewer.png")
        page.set_viewport_size({"width": 1200, "height": 460})
        page.goto(url)
        save_screenshot(page, target / "console.png")


if __name__ == "__main__":
    save_screenshots(Path(sys.argv[1]))
