"""A categorical finding, added as one module, reaches every output."""

import json
import sys

import pytest
from pydicom import dcmread

import gbm_cds.findings
from gbm_cds.findings.assessor import FindingDefinition
from gbm_cds.findings.discovery import discover_assessors
from tests.reports.test_page import extract_page_texts
from tests.support.cases import build_test_report, create_threshold_analysis
from tests.support.dicom_tools import find_validation_errors, iter_content_items
from tests.support.scans import create_visit, write_series

MODULE = """
from gbm_cds.findings.assessor import Assessor, FindingDefinition

CATEGORIES = {"unifocal": "a single focus", "multifocal": "several foci"}
FOCALITY = FindingDefinition("focality", "Focality", "measurement", categories=CATEGORIES, headline_rank=1)


class FocalityAssessor(Assessor):
    definitions = (FOCALITY,)

    def assess_case(self, context):
        yield FOCALITY.create_finding("multifocal" if context.findings["lesion_count"].value > 1 else "unifocal")
"""


@pytest.fixture
def added_module(tmp_path, monkeypatch):
    (tmp_path / "focality.py").write_text(MODULE)
    monkeypatch.setattr(gbm_cds.findings, "__path__", [*gbm_cds.findings.__path__, str(tmp_path)])
    discover_assessors.cache_clear()
    yield
    discover_assessors.cache_clear()
    del sys.modules["gbm_cds.findings.focality"]


def test_a_categorical_finding_is_one_module(added_module, tmp_path):
    issued = build_test_report(
        create_threshold_analysis(write_series(create_visit(), tmp_path / "in"), tmp_path, 700), tmp_path
    )
    findings = {finding["name"]: finding for finding in json.loads(issued.report.model_dump_json())["findings"]}
    value = "multifocal" if findings["lesion_count"]["value"] > 1 else "unifocal"
    label = {"unifocal": "a single focus", "multifocal": "several foci"}[value]
    assert (findings["focality"]["value"], findings["focality"]["label"]) == (value, label)
    assert issued.report.conclusion[0] == f"Focality: {label}." and issued.summary.count(label) == 2
    assert extract_page_texts((tmp_path / "report-1/report.pdf").read_bytes())[0].count(label) == 2
    message = (tmp_path / issued.message_file).read_text()
    assert f"|CWE|focality^Focality^99GBMCDS||{value}^{label}^99GBMCDS|" in message
    sr_path = tmp_path / issued.find_series("report").files[0]
    (item,) = (
        item for item in iter_content_items(dcmread(sr_path)) if "Focality" in str(item.get("ConceptNameCodeSequence"))
    )
    assert (item.ValueType, item.ConceptCodeSequence[0].CodeValue) == ("CODE", value)
    assert find_validation_errors(sr_path) == []


def test_an_undeclared_category_is_refused():
    definition = FindingDefinition("focality", "Focality", "measurement", categories={"unifocal": "a single focus"})
    with pytest.raises(ValueError, match="'two' is not a category of focality"):
        definition.create_finding("two")
