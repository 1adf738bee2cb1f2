"""A real patient's two scans in Chromium, and each review action as the PACS and the EHR then see it."""

from datetime import timedelta

import numpy as np
import pytest
import SimpleITK as sitk
from playwright.sync_api import expect
from scipy import ndimage

from gbm_cds.demo import hl7_messages
from gbm_cds.web.users import UserFile
from tests.support.dicom_tools import find_validation_errors
from tests.support.requirements import require_shared_data
from tests.support.scans import create_patient, create_visit, write_series
from tests.support.service import get_finding, read_results, start_test_services
from tests.web.browser_steps import (
    click_button,
    require_viewer_libraries,
    select_colour,
    take_screenshot,
    wait_for_viewer,
)
from tests.web.console_site import GLIOBLASTOMA, PASSWORD

pytestmark = pytest.mark.slow
YELLOW, VERMILION = (240, 228, 66), (213, 94, 0)
SEQUENCES = ("t1c", "flair")


def read_scan(directory, sequence, shift_mm):
    image = sitk.BinShrink(sitk.ReadImage(directory / f"{sequence}.nii.gz"), [1, 1, 4])
    image.SetOrigin(np.add(image.GetOrigin(), shift_mm).tolist())
    return image


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """The earlier scan lies 15 mm off, so that only registration can put the two side by side."""
    require_viewer_libraries()
    data, directory = require_shared_data("mri/follow_up/BraTSReg_002"), tmp_path_factory.mktemp("station")
    with start_test_services(directory, expected=SEQUENCES) as service:
        UserFile(service.site).add_user("rita", "reviewer", PASSWORD, "SIMULATED, Rita")
        patient = create_patient()
        service.earlier, service.current = create_visit(patient, 282), create_visit(patient, 20)
        surgery_day = service.earlier.day + timedelta(days=2)
        service.send_messages(hl7_messages.build_pathology_message(patient, surgery_day, GLIOBLASTOMA))
        for visit, name, shift_mm in (
            (service.earlier, "preop", (8, -5, 12)),
            (service.current, "followup", (0, 0, 0)),
        ):
            images = {sequence: read_scan(data / name, sequence, shift_mm) for sequence in SEQUENCES}
            paths = [
                write_series(visit, directory / name / sequence, sequence, images[sequence]) for sequence in images
            ]
            service.send_images([path for series in paths for path in series])
            service.wait_until_settled(visit.study_uid)
        service.current_images = images
        yield service


def block_viewer(page):
    """Software WebGL takes seconds a page, and the page reloads at each step of the daemon's work."""
    page.route("**/mri_viewer.js", lambda route: route.abort())


def open_current_study(page, service, with_viewer=True):
    page.unroute("**/mri_viewer.js")
    if not with_viewer:
        block_viewer(page)
    service.wait_until_settled(service.current.study_uid)
    page.goto(f"http://127.0.0.1:{service.web_port}/studies/{service.current.study_uid}")
    if page.get_by_label("Password").count():
        page.get_by_label("Name").fill("rita")
        page.get_by_label("Password").fill(PASSWORD)
        click_button(page, "Sign in", "Signed in")
    if with_viewer:
        wait_for_viewer(page)


def capture_pane(page, name="current"):
    wait_for_viewer(page)
    return take_screenshot(page.locator(f"[data-pane={name}] canvas"))


def crop_to_brain(grey):
    components, _ = ndimage.label(ndimage.binary_opening(grey > 12, iterations=2))
    return grey[ndimage.find_objects((components == np.bincount(components[components > 0]).argmax()).astype(int))[0]]


def correlate_images(shown, expected):
    shown, expected = crop_to_brain(shown), crop_to_brain(expected)
    resized = ndimage.zoom(shown, np.divide(expected.shape, shown.shape), order=1)
    return np.corrcoef(resized.ravel(), expected.ravel())[0, 1]


def get_latest_report(service):
    return service.wait_for_reports(service.current.study_uid)[-1]


def read_latest_sr(service):
    documents = read_results(service.pacs, service.current.study_uid, "SR")
    return max(
        (document for document in documents if "measurements" in document.SeriesDescription),
        key=lambda document: document.SeriesNumber,
    )


def read_latest_oru(service):
    segments = [segment.split("|") for segment in service.ehr.received[-1].decode().split("\r")]
    return next(fields for fields in segments if fields[0] == "OBR"), service.ehr.received[-1].decode()


def test_the_images_and_regions_are_shown_at_one_date_and_at_two(page, service):
    open_current_study(page, service)
    with_regions = capture_pane(page)
    assert select_colour(with_regions, YELLOW).sum() > 100
    for checkbox in page.locator("[data-region]").all():
        checkbox.uncheck()
    assert not select_colour(capture_pane(page), YELLOW).any()

    for sequence in SEQUENCES[::-1]:
        page.get_by_label("Sequence", exact=False).first.select_option(sequence)
        shown, index = capture_pane(page).mean(-1), int(page.locator("[data-control=slice]").input_value()) - 1
        # In LPS order, rows run from front to back and columns from the patient's right, as radiologists view them.
        voxels = sitk.GetArrayFromImage(sitk.DICOMOrient(service.current_images[sequence], "LPS")).astype(float)
        match = correlate_images(shown, voxels[index])
        assert match > 0.9 and match > correlate_images(shown, voxels[index][:, ::-1]) + 0.03
    page.locator("[data-control=window]").fill("40")
    is_tissue = shown > 60
    assert capture_pane(page).mean(-1)[is_tissue].std() > 1.5 * shown[is_tissue].std()
    page.locator("[data-control=window]").fill("100")

    for checkbox in page.locator("[data-region]").all():
        checkbox.check()
    page.locator("[data-control=earlier]").select_option(service.earlier.study_uid)
    expect(page.locator("[data-pane=earlier] figcaption")).to_contain_text(str(service.earlier.day))
    before = capture_pane(page, "earlier")
    assert select_colour(before, YELLOW).any() and select_colour(before, VERMILION).any()
    page.locator("[data-pane=current] canvas").focus()
    for _ in range(3):
        page.keyboard.press("PageUp")
    assert int(page.locator("[data-control=slice]").input_value()) == index + 4
    current, earlier = (capture_pane(page, name) for name in ("current", "earlier"))
    assert np.abs(earlier - before).mean() > 1
    interior = np.s_[8:-8, 8 : earlier.shape[1] - 8]  # without the focus ring
    first, second = (ndimage.binary_fill_holes(pane[interior].mean(-1) > 12) for pane in (current, earlier))
    assert 2 * (first & second).sum() / (first.sum() + second.sum()) > 0.95


def test_each_review_action_reaches_the_pacs_and_the_ehr(page, service, tmp_path):
    uid, automatic = service.current.study_uid, get_latest_report(service)
    assert (read_latest_sr(service).VerificationFlag, read_latest_oru(service)[0][25]) == ("UNVERIFIED", "P")

    open_current_study(page, service, with_viewer=False)
    page.get_by_text("Reject the result").click()
    page.get_by_label("Why it is wrong").fill("The first lesion is an artefact.")
    click_button(page, "Reject and withdraw", "is rejected")
    service.wait_until_settled(uid, "withdrawn")
    assert read_results(service.pacs, uid, "KO") and "lesion is an artefact" in read_latest_oru(service)[1]

    expect(page.locator("#status")).to_contain_text("correcting the outline issues a new report")
    click_button(page, "Remove lesion 1", "Removed lesion 1")
    reduced = get_latest_report(service)
    assert [lesion.volume_ml for lesion in reduced.lesions] == [lesion.volume_ml for lesion in automatic.lesions[1:]]

    open_current_study(page, service)
    page.locator("[data-control=sequence]").select_option("flair")
    page.locator("[data-control=slice]").fill("12")
    page.get_by_text("Correct the outline", exact=True).click()
    page.locator("[data-control=pen]").select_option(label="FLAIR abnormality")
    page.locator("[data-control=size]").fill("21")
    before = select_colour(capture_pane(page), YELLOW).sum()
    canvas = page.locator("[data-pane=current] canvas")
    box = canvas.bounding_box()
    canvas.click(position={"x": 0.42 * box["width"], "y": 0.7 * box["height"]})
    assert select_colour(capture_pane(page), YELLOW).sum() > before + 100
    block_viewer(page)
    click_button(page, "Save and reissue", "Corrected the outline on the FLAIR")
    painted = get_latest_report(service)
    added_ml = 21 * 21 * 4 / 1000
    assert any(lesion.volume_ml == pytest.approx(added_ml) for lesion in painted.lesions)
    assert f"|{round(get_finding(painted, 'tumour_volume').value, 3):g}|mL" in read_latest_oru(service)[1]
    assert read_results(service.pacs, uid, "SEG")[-1].SegmentSequence[0].SegmentAlgorithmType != "AUTOMATIC"

    open_current_study(page, service, with_viewer=False)
    click_button(page, "Set this scan as the baseline", "now the baseline")
    rebased = get_latest_report(service)
    assert rebased.timeline.baseline_dates == (str(service.current.day),) and rebased.number == painted.number + 1
    assert "A person changed the baseline" in read_latest_oru(service)[1]

    open_current_study(page, service, with_viewer=False)
    page.get_by_label("Your response rating").select_option("stable_disease")
    click_button(page, f"Accept report {rebased.number}", "is accepted")
    accepted, document, (request, message) = (
        get_latest_report(service),
        read_latest_sr(service),
        read_latest_oru(service),
    )
    assert (accepted.number, accepted.findings) == (rebased.number + 1, rebased.findings)
    observer = document.VerifyingObserverSequence[0]
    assert (document.VerificationFlag, observer.VerifyingObserverName) == ("VERIFIED", "SIMULATED^Rita")
    document.save_as(tmp_path / "verified.dcm")
    assert not find_validation_errors(tmp_path / "verified.dcm")
    assert request[25] == "F" and "SIMULATED&Rita" in request[32]
    assert "accepted by SIMULATED, Rita" in message and "rating: stable disease" in message

    service.send_messages(hl7_messages.build_mgmt_message(service.current.patient, service.earlier.day, "Methylated"))
    assert get_latest_report(service).review is None and read_latest_sr(service).VerificationFlag == "UNVERIFIED"
