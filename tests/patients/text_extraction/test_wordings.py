from pathlib import Path

import pytest

from tests.patients.text_extraction.wordings import load_wordings, score_wordings
from tests.support.hl7_feed import build_mgmt_result, build_pathology_report, build_test_chart

# Whole reports, many of them laid out to mislead. It falls short of nine in ten, and must get no worse.
MIN_RECALL = {"wordings_whole_reports.txt": 0.7}


@pytest.mark.parametrize("name", sorted(path.name for path in Path(__file__).parent.glob("wordings_*.txt")))
def test_no_wording_gives_a_wrong_fact_and_most_clear_ones_are_read(name):
    wrong, missed, clear = score_wordings(load_wordings(name))
    assert wrong == []
    assert clear - len(missed) >= MIN_RECALL.get(name, 0.9) * clear, missed


def test_what_cannot_be_read_is_listed_with_its_source_and_the_reason():
    assert build_test_chart(build_mgmt_result("12%", control="X7")).review == (
        "LIS@GENERAL ORU X7: MGMT promoter methylation: 12% [a number needs the laboratory's own cut-off]",
    )


def test_a_report_that_is_read_in_full_leaves_nothing_for_review():
    assert build_test_chart(build_pathology_report(), build_mgmt_result("Methylated")).review == ()
