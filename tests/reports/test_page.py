import subprocess

import pytest

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.findings import Finding, ModelIdentity
from gbm_cds.reports.document.page import render_page
from gbm_cds.reports.document.summary import render_summary
from tests.support.cases import CONFIGURATION, build_test_report, create_threshold_analysis
from tests.support.requirements import require_program
from tests.support.scans import create_patient, create_visit, write_series

MARKUP = '#panic("x") *b* <i>$x$ ]\\u{41}'


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    directory = tmp_path_factory.mktemp("page")
    analysis = create_threshold_analysis(
        write_series(create_visit(create_patient(name="ΔΟΚΙΜΗ^Проба")), directory / "in"), directory, 700
    )
    first = build_test_report(analysis, directory)
    return (
        first,
        build_test_report(analysis, directory, "Glioblastoma, IDH-wildtype, CNS WHO grade 4.", first),
        directory,
    )


def extract_page_texts(pdf):
    """Return the text of each page of `pdf`, on one line."""
    text = subprocess.run(
        [require_program("pdftotext", "poppler-utils"), "-raw", "-", "-"], input=pdf, capture_output=True, check=True
    )
    return [" ".join(page.split()) for page in text.stdout.decode().split("\f")[:-1]]


def render_page_texts(issue, template=CONFIGURATION.page_template, **changes):
    return extract_page_texts(render_page(issue.report.model_copy(update=changes), issue.chart, [], template).pdf)


def test_a_reissue_opens_with_its_point_and_says_what_changed(chain):
    (page,) = extract_page_texts((chain[2] / "report-2/report.pdf").read_bytes())
    offsets = [
        page.index(phrase)
        for phrase in ("ΔΟΚΙΜΗ, Проба", "Whole tumour volume", "Changed since report 1", "From the laboratory")
    ]
    assert offsets == sorted(offsets)
    assert "; IDH: wildtype;" in page and "MGMT promoter no result" in page


def test_markup_stays_text_and_however_much_there_is_it_is_one_page(chain):
    (page,) = render_page_texts(
        chain[1], accession=MARKUP, notes=(*(f"Note {number} {MARKUP}." for number in range(400)), "The end.")
    )
    assert page.count(MARKUP) == 401 and "The end." in page


def test_a_shadow_finding_is_labelled_and_has_no_say_in_the_conclusion(chain):
    model = ModelIdentity(name="m", version="1", checksum="c", in_service=False, performance="AUC 0.4")
    shadow_finding = Finding(
        name="predicted_mgmt_methylated",
        title="Predicted MGMT",
        section="marker",
        unit="probability",
        value=0.77,
        model=model,
    )
    report = chain[1].report.model_copy(update={"findings": (shadow_finding,)})
    (page,) = render_page_texts(chain[1], findings=(shadow_finding,))
    for text in (page, render_summary(report, CONFIGURATION.summary_template)):
        assert text.count("77%") == 1 and text.index("SHADOW") < text.index("77%")
    assert page.index("NOT test results") < page.index("77%")


def test_the_same_case_again_gives_no_report(chain, tmp_path):
    analysis = create_threshold_analysis(write_series(create_visit(), tmp_path / "in"), tmp_path, 700)
    assert build_test_report(analysis, tmp_path, previous=build_test_report(analysis, tmp_path)) is None


def test_a_mistake_in_the_template_is_named(chain):
    with pytest.raises(InvalidInputError, match="unknown variable: nonsense"):
        render_page_texts(chain[0], "#nonsense")
