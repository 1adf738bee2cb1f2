"""The growth rate of an untreated tumour, fitted to a patient's scans."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gbm_cds.domain.dates import DAYS_PER_YEAR
from gbm_cds.domain.findings import Finding, Report
from gbm_cds.domain.growth import ChartedScan
from gbm_cds.domain.mri import compute_mean_diameter_mm
from gbm_cds.domain.statistics import Z_95
from gbm_cds.findings.assessor import Assessor, FindingDefinition, write_first_value
from gbm_cds.findings.context import AssessmentContext
from gbm_cds.findings.rano.criteria import get_incomparability_reason
from gbm_cds.findings.scan_history import list_charted_scans

MIN_SPAN_DAYS = 30


def _write_velocity_headline(findings: Sequence[Finding], report: Report) -> str:
    """The rate before treatment is no news about a treated tumour."""
    return "" if report.scans[-1].state == "treated" else write_first_value(findings, report)


VELOCITY = FindingDefinition(
    "growth_velocity",
    "Growth of the mean diameter",
    "change",
    "mm/year",
    is_signed=True,
    headline_rank=30,
    write_headline=_write_velocity_headline,
)
RELATIVE_GROWTH = FindingDefinition("relative_growth", "Growth of the volume", "change", "%/day", is_signed=True)


class GrowthAssessor(Assessor):
    definitions = (VELOCITY, RELATIVE_GROWTH)
    order = 30

    def assess_case(self, context: AssessmentContext) -> list[Finding]:
        if not (course := context.course) or "flair" not in course.scans[-1].regions:
            return []
        return build_growth_findings(
            [
                charted
                for charted, scan in zip(list_charted_scans(context), course.scans, strict=True)
                if scan is course.scans[-1]
                or not get_incomparability_reason("flair", scan, course.scans[-1], context.response_rules)
            ]
        )


def build_growth_findings(scans: Sequence[ChartedScan]) -> list[Finding]:
    """`scans` are in chronological order, and the last is the current one."""
    untreated = [scan for scan in scans if scan.state == "untreated" and scan.volume_ml]
    if scans[-1].state == "treated" and len(untreated) < 2:
        return []
    if len(scans) < 2:
        return [VELOCITY.create_abstention("No earlier MRI with a comparable outline is available.")]
    if len(untreated) < 2:
        reason = "It needs two scans that the chart shows to be from before any surgery or therapy."
        return [VELOCITY.create_abstention(reason)]
    days = np.array([(scan.day - untreated[0].day).days for scan in untreated])
    if days[-1] < MIN_SPAN_DAYS:
        return [VELOCITY.create_abstention(f"The untreated scans span fewer than {MIN_SPAN_DAYS} days.")]
    volumes_ml = np.array([scan.volume_ml for scan in untreated], float)
    errors = np.array([scan.log_volume_error for scan in untreated])
    diameters_mm = np.array([*map(compute_mean_diameter_mm, volumes_ml)])
    notes = (f"Fitted to {len(untreated)} untreated scans, from {untreated[0].day} to {untreated[-1].day}.",)
    velocity = _fit_slope(days / DAYS_PER_YEAR, diameters_mm, diameters_mm * errors / 3)
    relative = _fit_slope(days, 100 * np.log(volumes_ml), 100 * errors)
    return [VELOCITY.create_finding(**velocity, notes=notes), RELATIVE_GROWTH.create_finding(**relative)]


def _fit_slope(times: np.ndarray, values: np.ndarray, errors: np.ndarray) -> dict[str, Any]:
    """Fit by least squares.

    The slope's error is propagated from `errors`, or taken from the residuals if that is larger.
    """
    centred = times - times.mean()
    weights = centred / (centred @ centred)
    slope = float(weights @ values)
    residuals = values - values.mean() - slope * centred
    scatter = residuals @ residuals / max(len(times) - 2, 1) / (centred @ centred)
    margin = Z_95 * math.sqrt(max(weights**2 @ errors**2, scatter))
    return {"value": slope, "interval": (slope - margin, slope + margin)}
