import shutil
from contextlib import ExitStack

import pytest

from gbm_cds.demo import hl7_messages
from gbm_cds.domain.findings import Finding
from gbm_cds.web import users
from tests.web.console_site import (
    AS_REGISTERED,
    BY_FORMULA,
    DAY,
    DECLINED,
    FIRST,
    GLIOBLASTOMA,
    MARKUP,
    MISMATCHED,
    PASSWORD,
    PEERS,
    REPORTED,
    SECOND,
    UIDS,
    ConsoleSite,
    create_cube_volumes,
)

SHADOW = Finding(
    name="predicted_mgmt_methylated",
    title="Predicted MGMT methylation",
    unit="probability",
    value=0.37,
    model=BY_FORMULA.model_copy(update={"name": "predicted_mgmt_methylated", "in_service": False}),
)


@pytest.fixture(scope="session")
def filled_site(tmp_path_factory):
    console, (volume, labels), (pair, _) = (
        ConsoleSite(tmp_path_factory.mktemp("console")),
        create_cube_volumes(),
        create_cube_volumes(2),
    )
    console.receive_series(
        UIDS["reported"], REPORTED, volume, StudyDescription=MARKUP, SeriesDescription=f"FLAIR {MARKUP}"
    )
    console.store_message(hl7_messages.build_pathology_message(REPORTED, DAY, GLIOBLASTOMA))
    console.store_message(hl7_messages.build_mgmt_message(REPORTED, DAY, f"MGMT {MARKUP}"))
    console.issue_report(UIDS["reported"], volume, labels, (SHADOW,))
    console.receive_series(UIDS["held"], FIRST, pair)
    console.receive_series(UIDS["held"], SECOND, pair, "t1")
    console.set_state(UIDS["held"], "held", "The study's images disagree on the patient ID.")
    console.receive_series(UIDS["mismatched"], MISMATCHED, pair)
    console.store_message(hl7_messages.build_pathology_message(AS_REGISTERED, DAY, GLIOBLASTOMA))
    console.receive_series(UIDS["declined"], DECLINED, volume, "t2")
    console.set_state(UIDS["declined"], "declined", "No series was recognised as FLAIR.")
    console.store.database.engine.dispose()
    return console.root


@pytest.fixture
def serve(filled_site, tmp_path):
    """Serves a copy of the filled site, or an empty one, with these settings."""
    with ExitStack() as servers:

        def start(empty=False, **options):
            root = tmp_path / "site"
            if not empty:
                shutil.copytree(filled_site, root)
            return servers.enter_context(ConsoleSite(root, PEERS | options).serve_console())

        yield start


@pytest.fixture
def console(serve):
    return serve()


@pytest.fixture
def secured_console(console, monkeypatch):
    """With the viewer vera, the reviewer rita and the administrator ada, whose passwords are cheap to check."""
    monkeypatch.setattr(users, "SCRYPT_COST", (16, 1, 1))
    users.UserFile(console.root).add_user("vera", "viewer", PASSWORD)
    users.UserFile(console.root).add_user("rita", "reviewer", PASSWORD, "SIMULATED, Rita")
    users.UserFile(console.root).add_user("ada", "administrator", PASSWORD)
    return console


@pytest.fixture(scope="module")
def browser():
    from tests.support.browser import launch_chromium

    with launch_chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Agrees to every question, and fails the test on a script's error, an alert or a breach of the page's policy."""
    from tests.web.browser_steps import TIMEOUT_MS

    opened, problems = browser.new_page(), []
    opened.set_default_timeout(TIMEOUT_MS)

    def accept_dialog(dialog):
        problems.extend([dialog.message] if dialog.type != "confirm" else [])
        dialog.accept()

    opened.on("dialog", accept_dialog)
    opened.on("pageerror", lambda error: problems.append(error))
    opened.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    yield opened
    opened.close()
    assert not problems
