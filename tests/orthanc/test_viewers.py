"""Results served by Orthanc over DICOMweb, and drawn by real viewers. The tests look at the pixels."""

import io
import json
from datetime import timedelta
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread
from pydicom.uid import generate_uid
from scipy import ndimage

from gbm_cds.config.site import Site
from gbm_cds.demo import hl7_messages
from gbm_cds.demo.tissue_section import install_simulated_tissue_check, write_simulated_section
from gbm_cds.domain.images import Study
from tests.support.browser import launch_chromium
from tests.support.requirements import REPOSITORY, skip_or_fail
from tests.support.scans import compute_dice, create_patient, create_visit, write_series
from tests.support.service import wait_until

pytestmark = pytest.mark.slow


def get_viewer_directory(name):
    directory = REPOSITORY / ".venv/viewers" / name / "dist"
    return directory if directory.is_dir() else skip_or_fail("needs the viewers, which `make viewers` fetches with npm")


@pytest.fixture
def open_page(services):
    """Serves a viewer's files at Orthanc's address, and lets through nothing but DICOMweb."""
    with launch_chromium() as browser:
        context = browser.new_context(viewport={"width": 1200, "height": 800})
        context.set_default_timeout(60_000)

        def open_viewer(path, directory, overrides):
            def handle_route(route):
                url = route.request.url
                name = urlsplit(url).path.lstrip("/").removeprefix("static/js/")
                if url.startswith(f"{services.orthanc.url}/dicom-web/") and "/bulk/" in url:
                    # Debian's DICOMweb plugin refuses a request that names the document's own type.
                    route.continue_(headers={"Accept": 'multipart/related; type="application/octet-stream"'})
                elif url.startswith(("blob:", "chrome", f"{services.orthanc.url}/dicom-web/")):
                    route.continue_()
                elif not url.startswith(services.orthanc.url):
                    route.abort()
                elif name in overrides:
                    route.fulfill(
                        body=overrides[name], content_type="text/javascript" if name.endswith(".js") else "text/html"
                    )
                elif (file := directory / (name if "." in name else "index.html")).is_file():
                    route.fulfill(path=file)
                else:
                    print("The viewer lacks", name)
                    route.fulfill(status=404)

            context.route("**/*", handle_route)
            page = context.new_page()
            page.on("console", lambda message: message.type == "error" and print(message.text[:300]))
            page.on("pageerror", print)
            page.goto(services.orthanc.url + path)
            return page

        yield open_viewer


def capture_pixels(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)


def analyse_study(services, paths):
    study_uid = dcmread(paths[0]).StudyInstanceUID
    services.orthanc.upload_files(paths)
    services.orthanc.wait_for_forwarding()
    services.wait_until_settled(study_uid)
    return study_uid, services.orthanc.fetch_results(study_uid)


def open_ohif(open_page, study_uid):
    roots = dict.fromkeys(("qidoRoot", "wadoRoot", "wadoUriRoot"), "/dicom-web")
    source = {
        "imageRendering": "wadors",
        "thumbnailRendering": "wadors",
        "bulkDataURI": {"enabled": True},
        "enableStudyLazyLoad": True,
    }
    settings = {
        "routerBasename": "/",
        "extensions": [],
        "modes": [],
        "showStudyList": False,
        "disableConfirmationPrompts": True,
        "showCPUFallbackMessage": False,
        "investigationalUseDialog": {"option": "never"},
        "customizationService": [{"ohif.tours": {"$set": []}}],
        "defaultDataSourceName": "pacs",
        "dataSources": [
            {
                "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
                "sourceName": "pacs",
                "configuration": roots | source,
            }
        ],
    }
    overrides = {"app-config.js": f"window.config = {json.dumps(settings)}"}
    return open_page(f"/viewer?StudyInstanceUIDs={study_uid}", get_viewer_directory("ohif"), overrides)


def test_ohif_draws_the_seg_and_the_diameters_on_the_lesion_and_opens_the_sr_and_the_pdf(services, open_page, tmp_path):
    visit = create_visit()
    surgery_day = visit.day - timedelta(days=100)
    services.send_messages(
        hl7_messages.build_pathology_message(visit.patient, surgery_day, "Astrocytoma, IDH-mutant, grade 2.")
    )
    study_uid, results = analyse_study(services, write_series(visit, tmp_path))
    page = open_ohif(open_page, study_uid)
    pane = page.locator("[data-cy=viewport-pane]").first

    def select_series(description):
        page.locator("[data-cy^=study-browser-thumbnail]", has_text=description).first.dblclick()

    def find_yellow_columns(number):
        """The columns, as shares of the pane's width, of what is yellow on that slice."""
        page.evaluate("index => commandsManager.run('jumpToImage', {imageIndex: index})", 40 - number)
        wait_until(lambda: f"I:{number}(" in "".join(pane.inner_text().split()), 60)
        page.wait_for_timeout(1500)
        red, green, blue = capture_pixels(pane)[70:-70, 20:-20].transpose(2, 0, 1)
        return np.argwhere((red - blue > 40) & (green - blue > 40))[:, 1] / red.shape[1]

    pane.locator("canvas").first.wait_for()
    select_series("segmentation")
    page.wait_for_function("services.segmentationService.getSegmentations().length")
    page.wait_for_timeout(3000)
    # The planted tumour is on the patient's left, and reaches from image 21 to 32.
    tumour_columns = wait_until(lambda: [columns] if len(columns := find_yellow_columns(27)) > 1000 else None, 60)[0]
    assert tumour_columns.min() > 0.5
    assert [len(find_yellow_columns(number)) for number in (14, 36)] == [0, 0]

    select_series("diameters")
    lines = pane.locator("svg.svg-layer line[stroke-dasharray='4,4']")
    wait_until(lambda: lines.count() >= 2, 60)
    ends = lines.evaluate_all("lines => lines.flatMap(line => [line.x1.baseVal.value, line.x2.baseVal.value])")
    columns = (np.array(ends) - 20) / (pane.bounding_box()["width"] - 40)
    assert (columns.min(), columns.max()) == pytest.approx((tumour_columns.min(), tumour_columns.max()), abs=0.04)

    select_series("measurements")
    pane.get_by_text("Longest axial diameter").first.wait_for()
    assert capture_pixels(pane).std() > 10

    select_series("report, PDF")
    pane.locator("object").wait_for()
    wait_until(lambda: (capture_pixels(pane) > 240).all(axis=2).mean() > 0.2, 30)
    (document,) = (result for result in results if result.Modality == "DOC")
    shown = pane.locator("object").evaluate("async object => (await (await fetch(object.data)).blob()).size")
    assert abs(shown - document.EncapsulatedDocumentLength) <= 1


MICROSCOPE = """<meta charset="utf-8"><script>window.PUBLIC_URL = "/"</script>
<body style="margin: 0"><div id="slide" style="width: 1100px; height: 780px"></div>
<script src="/dicomMicroscopyViewer.min.js"></script>
<script>
const url = o => `/dicom-web/studies/${o.studyInstanceUID}/series/${o.seriesInstanceUID}`
async function firstPart(address) {
  const Accept = 'multipart/related; type="application/octet-stream"; transfer-syntax=*'
  const bytes = new Uint8Array(await (await fetch(address, {headers: {Accept}})).arrayBuffer())
  const text = new TextDecoder("latin1").decode(bytes)
  return [bytes.slice(text.indexOf("\\r\\n\\r\\n") + 4, text.lastIndexOf("\\r\\n--")).buffer]
}
const client = {
  retrieveInstanceFrames: o => firstPart(`${url(o)}/instances/${o.sopInstanceUID}/frames/${o.frameNumbers}`),
  retrieveBulkData: o => firstPart(new URL(o.BulkDataURI).pathname),
}
const read = async (studyInstanceUID, seriesInstanceUID, Kind) =>
  (await (await fetch(`${url({studyInstanceUID, seriesInstanceUID})}/metadata`)).json())
    .map(metadata => new Kind({metadata}))
async function show(study, series) {
  const metadata = await read(study, series, dicomMicroscopyViewer.metadata.VLWholeSlideMicroscopyImage)
  window.viewer = new dicomMicroscopyViewer.viewer.VolumeImageViewer({client, metadata})
  viewer.render({container: "slide"})
}
async function overlay(study, series) {
  viewer.addParameterMappings(await read(study, series, dicomMicroscopyViewer.metadata.ParametricMap))
  viewer.showParameterMapping(viewer.getAllParameterMappings()[0].uid, {opacity: 1})
}
</script>"""


def test_the_microscopy_viewer_draws_the_heatmap_over_the_planted_region(services, open_page, tmp_path):
    directory, site = get_viewer_directory("microscopy") / "dynamic-import", Site.open_existing(services.site)
    install_simulated_tissue_check(site)
    paths = write_simulated_section(tmp_path, Study(uid=generate_uid(), patient=create_patient()))
    study_uid, results = analyse_study(services, paths)
    site.models.roll_back_model("glioma_tissue")
    heatmap = next(result for result in results if "map, predicted idh" in result.SeriesDescription)
    page = open_page("/slide", directory, {"slide": MICROSCOPE})

    def render_step(step, series_uid, changed_from):
        page.evaluate(f"uids => {step}(...uids)", [study_uid, series_uid])
        wait_until(lambda: (np.abs(capture_pixels(page) - changed_from).max(axis=2) > 40).mean() > 0.05, 60)
        page.wait_for_timeout(3000)
        return capture_pixels(page)

    slide = render_step("show", dcmread(paths[0]).SeriesInstanceUID, 255)
    overlaid = render_step("overlay", heatmap.SeriesInstanceUID, slide)
    view = np.s_[120:720, 70:1030]  # clear of the viewer's controls
    crowded, hot = ndimage.uniform_filter(slide[view][..., 1] * 1.0, 25) < 130, overlaid[view].max(axis=2) > 128
    assert crowded.mean() > 0.15 and compute_dice(crowded, hot) > 0.85
