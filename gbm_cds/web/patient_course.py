"""A patient's scans, slides, treatments, markers and reports on one timeline."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any, Literal

from fastapi import APIRouter, Depends, HTTPException

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.domain.findings import Finding
from gbm_cds.domain.formatting import format_fact_value, format_finding_title, format_finding_value, format_quantity
from gbm_cds.domain.growth import ChartedScan
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.review import Review
from gbm_cds.patients.identity import is_chart_patient
from gbm_cds.patients.treatment_timeline import build_treatment_timeline
from gbm_cds.store.studies import StudyRow, StudyState
from gbm_cds.store.tables import studies
from gbm_cds.web.dependencies import StudyDetailDependency, ViewerDependency, require_viewer
from gbm_cds.web.rendering import build_study_path
from gbm_cds.web.report_files import build_image_urls
from gbm_cds.web.schemas import ApiModel
from gbm_cds.web.study_detail import StudyDetail, get_analysis_kind

router = APIRouter(prefix="/api", dependencies=[Depends(require_viewer)])
LISTED_MRI_FINDINGS = ("response_category", "enhancing_volume", "tumour_volume")


class CourseEntry(ApiModel):
    date: str  # ISO, as partial as it came; empty if unknown
    kind: Literal["mri", "slide", "study", "surgery", "radiotherapy", "drug", "pathology", "clinical"]
    title: str
    details: tuple[str, ...] = ()
    study_uid: str | None = None
    state: StudyState | None = None
    roles: tuple[str, ...] = ()  # baseline and nadir, in the latest report
    report_number: int | None = None
    pdf: str | None = None
    review: Review | None = None


class PatientResponse(ApiModel):
    patient: Patient
    other_names: list[str]
    conclusion: tuple[str, ...]
    latest_study_uid: str | None
    latest_study_date: date | None
    charts: list[str]
    timeline: list[CourseEntry]


@router.get("/patients/{uid:path}")
def get_patient(detail: StudyDetailDependency, user: ViewerDependency) -> PatientResponse:
    """Return the course of the patient of the study `uid`, latest first."""
    if detail.needs_choice or detail.patient.id != detail.row.patient_id:
        raise HTTPException(409, "It is not settled whose study this is.")
    rows = sorted(_list_studies(detail), key=lambda row: (row.study.day or date.min, row.uid))
    detail.store.access_log.record_access([row.uid for row in rows], "Opened the patient's page.", user.actor)
    kinds = {row.uid: get_analysis_kind(row) for row in rows}
    reports = {
        uid: fields
        for uid, fields in detail.store.reports.read_latest_fields([row.uid for row in rows if _is_usable(row)]).items()
        if not fields.get("withdrawn")
    }
    reported = [row for row in rows if row.uid in reports and reports[row.uid]["patient_id"] == row.patient_id]
    latest_row = max(reversed(reported), key=lambda row: kinds[row.uid] == "mri", default=None)
    latest = detail.store.reports.get_latest_report(latest_row.uid) if latest_row else None
    scans = {scan.study_uid: scan for scan in latest.report.scans} if latest else {}
    current_reports = {row.uid: reports[row.uid] for row in reported}
    entries = [
        *_list_chart_entries(detail.chart),
        *(_build_study_entry(row, kinds[row.uid], current_reports.get(row.uid), scans.get(row.uid)) for row in rows),
    ]
    return PatientResponse(
        patient=detail.patient,
        other_names=detail.list_other_names(),
        conclusion=latest.report.conclusion if latest else (),
        latest_study_uid=latest_row.uid if latest_row else None,
        latest_study_date=latest_row.study.day if latest_row else None,
        charts=build_image_urls(latest).get("Charts", []) if latest else [],
        timeline=sorted(entries, key=lambda entry: entry.date)[::-1],
    )


def _is_usable(row: StudyRow) -> bool:
    return not row.withdrawn and row.state != "held"


def _list_studies(detail: StudyDetail) -> list[StudyRow]:
    """Return the patient's studies, with the withdrawn and held ones that reports leave out."""
    rows = {row.uid: row for row in (detail.row, *detail.related_studies)}
    patient_ids = {patient.id for patient in (detail.patient, *detail.chart.merged_ids)} - {""}
    is_excluded = studies.c.withdrawn.is_not(None) | (studies.c.state == "held")
    for row in detail.store.studies.list_studies(studies.c.patient_id.in_(patient_ids), is_excluded):
        if is_chart_patient(detail.chart, row.study.patient, detail.configuration.hl7):
            rows[row.uid] = row
    return list(rows.values())


def _build_study_entry(
    row: StudyRow, kind: Literal["mri", "slide"] | None, report: Mapping[str, Any] | None, scan: ChartedScan | None
) -> CourseEntry:
    if report:
        fields = {finding["name"]: finding for finding in report["findings"]}
        marker_names = [name for name in fields if fields[name].get("section") == "marker"]
        findings = [
            Finding(**fields[name])
            for name in (LISTED_MRI_FINDINGS if kind == "mri" else marker_names)
            if name in fields
        ]
        details = [_describe_finding(finding) for finding in findings if finding.value is not None]
        details = details or [f"Not given. {finding.abstained}" for finding in findings[-1:]]
    elif scan and _is_usable(row):
        volumes = {"Enhancing volume": scan.enhancing_ml, "FLAIR abnormality": scan.volume_ml}
        details = [f"{title}: {format_quantity(volume, 'mL')}" for title, volume in volumes.items() if volume]
    else:
        details = []
    return CourseEntry(
        date=str(row.study.day or ""),
        kind=kind or "study",
        title=row.study.description or "No description",
        details=tuple(details) or (row.detail,),
        study_uid=row.uid,
        state=row.state,
        roles=tuple(scan.roles) if scan else (),
        report_number=report["number"] if report else None,
        pdf=f"/api{build_study_path(row.uid)}/reports/{report['number']}/report.pdf" if report else None,
        review=report.get("review") if report else None,
    )


def _describe_finding(finding: Finding) -> str:
    value = "nothing outlined" if finding.unit == "mL" and not finding.value else format_finding_value(finding)
    return f"{format_finding_title(finding)}: {value}"


def _list_chart_entries(chart: Chart) -> Iterator[CourseEntry]:
    timeline = build_treatment_timeline(chart)
    for surgery in timeline.surgeries:
        extent = (f"Extent: {format_fact_value(surgery.extent)}",) if surgery.extent else ()
        yield CourseEntry(date=surgery.date, kind="surgery", title="Surgery", details=extent)
    for course in timeline.radiotherapy_courses:
        remarks = (f"{course.dose_gy:g} Gy" if course.dose_gy else None, course.end and f"Ended {course.end}")
        day = course.start or course.end or ""
        yield CourseEntry(date=day, kind="radiotherapy", title="Radiotherapy", details=tuple(filter(None, remarks)))
    for drug in timeline.drug_courses:
        remarks = (None if drug.is_start_stated else "May have started earlier", drug.end and f"Stopped {drug.end}")
        title = f"{format_fact_value(drug.drug).capitalize()}, line {drug.line}"
        yield CourseEntry(date=drug.start, kind="drug", title=title, details=tuple(filter(None, remarks)))
    for dose in timeline.steroid_doses:
        amount = dose.dexamethasone_mg_per_day
        title = f"Steroids: {amount:g} mg of dexamethasone a day, or its equivalent" if amount else "Steroids stopped"
        yield CourseEntry(date=dose.date, kind="drug", title=title)
    for score in timeline.karnofsky_scores:
        yield CourseEntry(date=score.date, kind="clinical", title=f"Karnofsky score {score.score}")
    for day in timeline.progression_dates:
        yield CourseEntry(date=day, kind="clinical", title="Progression, as the chart records it")
    if "death_date" in chart.values:
        yield CourseEntry(date=str(chart.values["death_date"]), kind="clinical", title="Death")
    markers: dict[str, dict[str, None]] = {}
    for fact in chart.history:
        if (definition := FACT_DEFINITIONS[fact.name]).scope == "specimen":
            conflict = ", sources disagree" * (fact.name in chart.conflicts)
            text = f"{definition.title}: {format_fact_value(fact.value)}{conflict}"
            markers.setdefault(fact.when[:10], {})[text] = None
    for day, texts in markers.items():
        yield CourseEntry(date=day, kind="pathology", title="Diagnosis and markers", details=tuple(texts))
