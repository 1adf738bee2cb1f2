"""Steps that the browser tests share."""

from io import BytesIO

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from gbm_cds.web import viewer_assets
from tests.support.requirements import skip_or_fail

TIMEOUT_MS = 120_000
expect.set_options(timeout=TIMEOUT_MS)


def require_viewer_libraries():
    if not all(map(viewer_assets.get_bundle_url, viewer_assets.PACKAGE_FILES)):
        skip_or_fail(f"needs the viewer libraries: {viewer_assets.INSTALL_COMMAND}")


def click_button(page, button, outcome):
    page.get_by_role("button", name=button, exact=True).first.click()
    expect(page.locator("#done")).to_contain_text(outcome)


def wait_for_viewer(page):
    expect(page.locator("#mri-viewer")).to_have_attribute("aria-busy", "false")
    assert not page.locator("#mri-viewer [data-control=error]").text_content()


def take_screenshot(locator):
    return np.asarray(Image.open(BytesIO(locator.screenshot())).convert("RGB"), float)


def select_colour(pixels, colour, tolerance=12):
    return (np.abs(pixels - colour) <= tolerance).all(-1)
