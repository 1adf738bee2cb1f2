import json
import sqlite3
import tomllib
from contextlib import closing

import pytest
from sqlalchemy import true

import gbm_cds
from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import SETTINGS_FILE, Site
from gbm_cds.demo import hl7_messages
from gbm_cds.demo.peers import SimulatedEhr, SimulatedPacs
from gbm_cds.slide.encoding.feature_bag import read_bag
from gbm_cds.store.studies import build_invalidation
from gbm_cds.store.study_lookup import find_study
from tests.support.released_site import ACCESSIONS, extract_released_site
from tests.support.service import RULES, SHORT_WAIT_SETTINGS, DaemonProcess, get_finding


@pytest.fixture
def root(tmp_path):
    return extract_released_site(tmp_path / "site")


def replace_text(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def assert_contains(current, stored):
    """A later release may add fields, but must keep each stored value."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_contains(current[key], value)
    elif isinstance(stored, list):
        for current_item, stored_item in zip(current, stored, strict=True):
            assert_contains(current_item, stored_item)
    else:
        assert current == stored


def test_every_report_file_model_and_feature_opens_whole(root):
    with closing(sqlite3.connect(root / "store/gbm-cds.sqlite")) as database:
        stored = [json.loads(record) for (record,) in database.execute("SELECT record FROM issues")]
    site = gbm_cds.open_site(root)
    assert len(stored) == sum(len(site.list_reports(accession)) for accession in ACCESSIONS) == 9
    for record in stored:
        study_uid, number = record["report"]["study_uid"], record["report"]["number"]
        issued_report = site.store.reports.list_reports(study_uid)[number - 1]
        assert_contains(issued_report.report.model_dump(mode="json"), record["report"])
        assert issued_report.summary == record["summary"]
        directory = site.store.files.get_result_directory(study_uid)
        assert issued_report.files and all((directory / file).is_file() for file in issued_report.files)
    assert site.configuration.site.models.select_model("glioma_tissue").identity.version == "site-1"
    assert {read_bag(path).features.shape[1] for path in root.rglob("*.h5")} == {1024}


def test_unedited_rules_and_templates_follow_the_new_defaults(root):
    upgraded, packaged = load_configuration(Site.open_existing(root)), load_configuration(Site())
    assert all(tomllib.loads(path.read_text("utf-8")) == {} for path in (root / "rules").glob("*.toml"))
    assert (upgraded.hl7, upgraded.rules.eligibility) == (packaged.hl7, packaged.rules.eligibility)
    assert (upgraded.summary_template, upgraded.page_template) == (packaged.summary_template, packaged.page_template)
    assert (root / "dicom_conf/forward.lua").read_text() == Site().read_text("dicom_conf/forward.lua")


def test_edits_survive_beside_the_new_defaults(root):
    replace_text(root / "rules/hl7.toml", 'default_issuer = ""', 'default_issuer = "GENERAL"')
    replace_text(root / "rules/hl7.toml", "[codes]\n", '[codes]\n"L4411" = "MGMT promoter methylation"\n')
    replace_text(root / "rules/eligibility.toml", "No model covers grade 1 tumours.", "Ask the tumour board.")
    (root / "reports/templates/summary.txt").write_text("Our own: {{ report.number }}")
    upgraded, packaged = load_configuration(Site.open_existing(root)), load_configuration(Site())
    assert upgraded.hl7.default_issuer == "GENERAL"
    assert upgraded.hl7.codes == packaged.hl7.codes | {"L4411": "MGMT promoter methylation"}
    assert upgraded.summary_template == "Our own: {{ report.number }}"
    pairs = zip(upgraded.rules.eligibility.population, packaged.rules.eligibility.population, strict=True)
    assert [edited.reason for edited, default in pairs if edited != default] == ["Ask the tumour board."]
    assert "Ask the tumour board." in (root / "rules/eligibility.toml.before-upgrade").read_text("utf-8")


def test_the_upgrade_reissues_nothing_until_an_input_changes(root, tmp_path, request):
    pacs, ehr = SimulatedPacs(tmp_path / "pacs"), SimulatedEhr(RULES)
    request.addfinalizer(lambda: (pacs.stop(), ehr.stop()))
    (root / SETTINGS_FILE).write_text(f'pacs = "{pacs.peer}"\nehr = "{ehr.peer}"\n{SHORT_WAIT_SETTINGS}')
    with DaemonProcess(Site(root)) as daemon:
        rows = [find_study(daemon.store, accession) for accession in ACCESSIONS]
        report_counts = [len(daemon.store.reports.list_reports(row.uid)) for row in rows]
        daemon.store.database.execute_statement(build_invalidation(true()))  # as any message about a patient may
        assert [len(daemon.wait_for_reports(row.uid)) for row in rows] == report_counts
        assert not pacs.received and not ehr.received

        patient, surgery_day = rows[1].study.patient, rows[1].study.day
        daemon.send_messages(hl7_messages.build_mgmt_message(patient, surgery_day, "Unmethylated", "C"))
        reports = daemon.wait_for_reports(rows[0].uid)
        assert (len(reports), reports[-1].facts["mgmt"]) == (report_counts[0] + 1, "unmethylated")
        assert get_finding(reports[-1], "tumour_volume").value == get_finding(reports[0], "tumour_volume").value
        assert pacs.received and ehr.received
