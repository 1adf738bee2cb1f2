"""A patient's measured scans up to the one that is reported."""

from datetime import date

from gbm_cds.domain.analysis import Analysis, Case
from gbm_cds.domain.growth import ChartedScan
from gbm_cds.findings.context import AssessmentContext, get_treatment_state
from gbm_cds.prognosis.eligibility import has_glioma_diagnosis


def select_scan_analyses(case: Case) -> list[Analysis]:
    """Return the MRI study of `case` last, after one measured study for each earlier day if there is a glioma."""
    if not (current := case.mri_study):
        return []
    by_day = {
        analysis.study.day: analysis
        for analysis in sorted(case.others, key=lambda analysis: (_count_sequences(analysis), analysis.sort_key))
        if has_glioma_diagnosis(case.chart.values) and analysis.mri and not analysis.mri.measurement.abstained
        if analysis.study.day and analysis.study.day < (current.study.day or date.min)
    }
    return [*(by_day[day] for day in sorted(by_day)), current]


def _count_sequences(analysis: Analysis) -> int:
    return len(analysis.mri.measurement.used) if analysis.mri else 0


def list_charted_scans(context: AssessmentContext) -> list[ChartedScan]:
    """Return the scans of the report's chart, oldest first. A region in which nothing was measured has no volume."""
    if not context.course:
        return []
    response = context.course_response
    baseline = response.scans[0] if response and response.scans else None
    nadir = response.decisive.from_nadir.reference if response and response.decisive else None
    return [
        ChartedScan(
            day=scan.day,
            study_uid=scan.study_uid,
            volume_ml=scan.regions["flair"].volume_ml if "flair" in scan.regions else None,
            enhancing_ml=scan.regions["enhancing"].volume_ml if "enhancing" in scan.regions else None,
            log_volume_error=analysis.mri.measurement.log_volume_error,
            state=get_treatment_state(analysis, context.case.chart),
            corrected=any(not extent.model_checksum for extent in scan.regions.values()),
            is_baseline=scan is baseline,
            is_nadir=scan is nadir,
            transform=scan.transform,
        )
        for analysis, scan in zip(select_scan_analyses(context.case), context.course.scans, strict=True)
        if analysis.mri
    ]
