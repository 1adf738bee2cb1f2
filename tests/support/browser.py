from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.requirements import require_program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
WITHOUT_PDF_VIEWER = ["--disable-extensions", "--disable-component-extensions-with-background-pages"]
SOFTWARE_GL = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]


@contextmanager
def launch_chromium():
    executable = require_program("chromium", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable,
            channel="chromium",
            args=QUIET + SOFTWARE_GL,
            ignore_default_args=WITHOUT_PDF_VIEWER,
        )
        yield browser
        browser.close()
