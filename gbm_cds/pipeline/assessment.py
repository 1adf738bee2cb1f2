"""The assessment step: build a report from measurements and dated facts."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime

from gbm_cds.domain.analysis import Analysis, Case
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import AssessmentTime, compute_age, get_date_range
from gbm_cds.domain.facts import FactValue
from gbm_cds.domain.findings import Finding, Report
from gbm_cds.findings.context import AssessmentContext
from gbm_cds.findings.discovery import build_conclusion, run_assessors
from gbm_cds.findings.rano.lesion_table import build_follow_up
from gbm_cds.findings.scan_history import list_charted_scans
from gbm_cds.patients.chart_summary import UNREPORTED_FACTS, describe_chart_problems, list_marker_results
from gbm_cds.patients.treatment import list_treatments
from gbm_cds.patients.treatment_timeline import build_treatment_timeline
from gbm_cds.pipeline.rules import PipelineRules


def assess_case(case: Case, rules: PipelineRules, now: datetime, number: int = 1) -> Report:
    study, chart = case.analysis.study, case.chart
    facts, treated_by = _collect_facts(case), list_treatments(chart)
    moment = AssessmentTime(
        today=now.date(), alive_on=get_last_alive_date(chart, (case.analysis, *case.others), now.date())
    )
    mri = case.mri_study.mri if case.mri_study else None
    slides = case.slide_study.slides if case.slide_study else None
    context = AssessmentContext(
        case, facts, moment, rules.eligibility, rules.response, rules.models, rules.include_shadow
    )
    findings, disagreements = run_assessors(context)
    course, response = context.course, context.course_response
    # "Untreated" was true of its day, and would mislead beside a later operation.
    unreported = UNREPORTED_FACTS | ({"treatment"} if treated_by else set())
    scan_dates = [
        analysis.study.day for analysis in (case.analysis, *case.others) if analysis.mri and analysis.study.day
    ]
    report = Report(
        patient_id=study.patient.id,
        issuer=study.patient.issuer,
        study_uid=study.uid,
        study_date=study.day,
        accession=study.accession,
        number=number,
        issued_at=now,
        moment=moment,
        facts={name: value for name, value in facts.items() if name not in unreported},
        findings=tuple(findings),
        lesions=mri.measurement.lesions if mri else (),
        scans=tuple(list_charted_scans(context)),
        follow_up=build_follow_up(course, response, rules.response) if course and response else None,
        treatments=tuple(treated_by),
        timeline=build_treatment_timeline(chart),
        markers=tuple(list_marker_results(chart)),
        entered_facts={name: fact.origin for name, fact in chart.facts.items() if fact.origin != "feed"},
        notes=tuple(dict.fromkeys([*_collect_image_notes(case), *chart.notes, *case.notes])),
        disagreements=(*describe_chart_problems(chart, scan_dates), *disagreements),
        needs_image_review=_needs_image_review(context, findings),
        outlines=tuple(measured.measurement.fingerprint for measured in (mri, slides) if measured),
    )
    return report.model_copy(update={"conclusion": build_conclusion(report)})


def compute_shadow_findings(case: Case, rules: PipelineRules, now: datetime) -> list[Finding]:
    """What the newest version of each model says, where that version is in shadow."""
    trial = replace(rules, models=replace(rules.models, newest_first=True), include_shadow=True)
    return [
        finding for finding in assess_case(case, trial, now).findings if finding.in_shadow and finding.value is not None
    ]


def _collect_facts(case: Case) -> dict[str, FactValue]:
    """The images' own sex and birth date fill in for a chart that lacks them."""
    patient, facts = case.chart.patient, case.chart.values
    day = get_date_range(str(facts["diagnosis_date"]))[0] if "diagnosis_date" in facts else case.analysis.study.day
    age = compute_age(day, patient.birth_date) if day and patient.birth_date and patient.birth_date <= day else None
    known = {"age": age, "sex": patient.sex}
    return {
        name: value for name, value in known.items() if value is not None and name not in case.chart.conflicts
    } | facts


def get_last_alive_date(chart: Chart, analyses: Sequence[Analysis], today: date) -> date | None:
    """Return the last date up to `today` with an MRI or a contact.

    Slides don't count, since they may be scanned after death.
    """
    days = [analysis.study.day for analysis in analyses if analysis.mri and analysis.study.day]
    if contact := chart.values.get("last_contact_date"):
        days.append(get_date_range(str(contact))[0])
    return max((day for day in days if day <= today), default=None)


def _collect_image_notes(case: Case) -> list[str]:
    notes = []
    for kind, source in (("MRI", case.mri_study), ("slide", case.slide_study)):
        if source and source is not case.analysis:
            notes.append(f"The {kind} findings are from the study of {source.study.day or 'unknown date'}.")
    if case.mri_study and (mri := case.mri_study.mri):
        notes += mri.measurement.notes
    if case.slide_study and case.slide_study.slides:
        notes += [*case.slide_study.slides.measurement.notes, *case.slide_study.declined]
    return notes


def _needs_image_review(context: AssessmentContext, findings: Sequence[Finding]) -> bool:
    """Return whether the study's own MRI was not measured, or its segmentation or its comparison is in doubt."""
    if not (mri := context.case.analysis.mri):
        return False
    measurement, response = mri.measurement, context.course_response
    is_unmeasured = not any(finding.unit == "mL" and finding.value is not None for finding in findings)
    has_doubtful_region = bool(
        measurement.uncertain_ml or {"whole", "enhancing"} & measurement.region_abstentions.keys()
    )
    has_doubtful_change = bool(response and any(region.unreliable_reason for region in response.regions.values()))
    return is_unmeasured or has_doubtful_region or has_doubtful_change
