from datetime import date

import pytest

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.growth import ChartedScan
from gbm_cds.domain.patient import Patient
from gbm_cds.findings.growth import build_growth_findings
from gbm_cds.patients.treatment import get_treatment_state_on


def create_scans(*states, error=0.2):
    """A year apart, with mean diameters of 30, 34, 38... mm."""
    return [
        ChartedScan(
            day=date(2020 + year, 1, 1), volume_ml=(30 + 4 * year) ** 3 / 2000, log_volume_error=error, state=state
        )
        for year, state in enumerate(states)
    ]


def get_findings_by_name(charted):
    return {finding.name: finding for finding in build_growth_findings(charted)}


def test_velocity_is_the_slope_of_the_mean_diameter_with_the_outlines_error():
    velocity = get_findings_by_name(create_scans("untreated", "untreated"))["growth_velocity"]
    assert velocity.value == pytest.approx(4, abs=0.02)
    assert velocity.interval[1] - velocity.value == pytest.approx(1.96 * 0.2 / 3 * (30**2 + 34**2) ** 0.5, rel=0.01)


def test_where_treatment_is_unknown_no_velocity_is_given():
    findings = get_findings_by_name(create_scans("unknown", "unknown"))
    assert findings["growth_velocity"].abstained


def test_velocity_leaves_out_scans_after_surgery():
    before, after = (
        create_scans("untreated", "untreated"),
        ChartedScan(day=date(2022, 1, 1), volume_ml=1, log_volume_error=0.2, state="treated"),
    )
    findings = get_findings_by_name([*before, after])
    assert findings["growth_velocity"].value == pytest.approx(4, abs=0.02)


@pytest.mark.parametrize(
    ("facts", "state"),
    [
        ([], "unknown"),
        ([("surgery_date", "2024-07-01", "")], "untreated"),
        ([("surgery_date", "2024-05-01", "")], "treated"),
        ([("surgery_date", "2024-06", "")], "unknown"),
        ([("treatment", "untreated", "2024-06-01")], "untreated"),
        ([("treatment", "untreated", "2022-06-01")], "unknown"),
        ([("surgery_date", "2024-07-01", ""), ("recurrence_date", "2024-07-01", "")], "unknown"),
    ],
)
def test_a_scan_counts_as_untreated_only_if_the_chart_shows_it(facts, state):
    history = tuple(Fact(name=name, value=value, when=when) for name, value, when in facts)
    assert get_treatment_state_on(date(2024, 6, 15), Chart(patient=Patient(id="SIM1"), history=history)) == state
