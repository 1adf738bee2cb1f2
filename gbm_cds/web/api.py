"""The read-only JSON routes. Each page renders one of these responses."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from sqlalchemy import Row

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.patients.identity import is_report_about
from gbm_cds.store.overview import build_study_entry, format_local_time
from gbm_cds.store.studies import StudyState
from gbm_cds.store.worklist import Worklist, WorklistCursor, WorklistEntry
from gbm_cds.web import schemas
from gbm_cds.web.dependencies import (
    ConfigurationDependency,
    MonitorDependency,
    StoreDependency,
    StudyDetailDependency,
    audit_read,
    require_administrator,
    require_viewer,
)
from gbm_cds.web.report_files import build_image_urls, build_report_url

router = APIRouter(prefix="/api", dependencies=[Depends(require_viewer)])
HEALTH_MAX_AGE_SECONDS, HEALTH_TIMEOUT_SECONDS = 5, 3
VIEW_STATES: dict[schemas.WorklistView, tuple[StudyState, ...]] = {
    "all": (),
    "review": ("held",),  # and the review queue
    "attention": ("held", "failed"),
    "working": ("received", "waiting", "analysing"),
    "reported": ("reported",),
    "unreported": ("declined", "measured", "withdrawn"),
}


@router.get("/openapi.json", include_in_schema=False)
def get_openapi_schema(request: Request) -> Any:
    return request.app.openapi()


@router.get("/studies")
def list_studies(
    store: StoreDependency,
    monitor: MonitorDependency,
    view: schemas.WorklistView = "all",
    search: Annotated[str, Query(max_length=200)] = "",
    after: str = "",
) -> schemas.WorklistResponse:
    worklist, backlog = Worklist(store.database), store.deliveries.count_backlog()
    cursor = _parse_cursor(after) if after else None
    page = worklist.get_page(VIEW_STATES[view], search.strip(), cursor, include_review_queue=view == "review")
    undelivered = {
        row.study_uid: f"Not yet delivered to {row.destination}: {row.error}" for row in backlog if row.error
    }
    return schemas.WorklistResponse(
        view=view,
        search=search.strip(),
        studies=[_build_worklist_row(entry, undelivered.get(entry.cursor.uid)) for entry in page.rows],
        older=f"{page.next_cursor.changed_at!r}_{page.next_cursor.uid}" if page.next_cursor else None,
        cut_short=page.is_truncated,
        needing_attention=worklist.count_studies(VIEW_STATES["attention"]),
        needing_review=worklist.count_studies(VIEW_STATES["review"], include_review_queue=True),
        faults=[check for check in monitor.run_checks(backlog) if check.status == "fault"],
    )


@router.get("/studies/{uid:path}/progress")
def get_progress(detail: StudyDetailDependency) -> schemas.ProgressResponse:
    row = detail.row
    return schemas.ProgressResponse(state=row.state, reason=row.detail, settled=row.settled, version=detail.version)


@router.get("/studies/{uid:path}", dependencies=[audit_read("Opened the study.")])
def get_study(detail: StudyDetailDependency, monitor: MonitorDependency) -> schemas.StudyResponse:
    row, store, latest = detail.row, detail.store, detail.latest_report
    summary: dict[str, Any] = build_study_entry(row) | {"patient_id": detail.patient.id}
    return schemas.StudyResponse(
        **summary,
        patient=detail.patient,
        description=row.study.description,
        progress=get_progress(detail),
        withdrawn=row.withdrawn,
        timeline=[
            schemas.TimelineEvent(at=format_local_time(event.at), text=event.text, actor=event.actor)
            for event in store.events.list_events(row.uid)
        ],
        report=latest.report if latest else None,
        summary=latest.summary if latest else "",
        conclusion=list(latest.report.conclusion) if latest else [],
        report_is_about_patient=not latest or is_report_about(latest, detail.patient, detail.configuration.hl7),
        reports=[build_report_entry(issued) for issued in reversed(store.reports.list_reports(row.uid))],
        review=detail.describe_review(),
        shadow=latest.shadow if latest else (),
        pictures=build_image_urls(latest) if latest else {},
        deliveries=[*_summarize_deliveries(store.deliveries.list_deliveries(row.uid), latest)] if latest else [],
        why_nothing_is_sent=monitor.explain_disabled_delivery(),
        chart=None if detail.needs_choice else detail.chart,
        entered=[fact for _, fact in detail.entered],
        obstacle_to_entering=detail.obstacle_to_entering,
        identity=detail.describe_identity(),
        images=len(detail.instances),
        series=detail.list_series(),
        other_studies=[schemas.StudySummary(**build_study_entry(related)) for related in detail.related_studies],
    )


@router.get("/health")
def get_health(store: StoreDependency, monitor: MonitorDependency) -> schemas.HealthResponse:
    monitor.probes.refresh_results(HEALTH_MAX_AGE_SECONDS, HEALTH_TIMEOUT_SECONDS)
    counts = Worklist(store.database).count_by_state()
    totals = {state: counts.get(state, 0) for state in get_args(StudyState)}
    return schemas.HealthResponse(checks=monitor.run_checks(store.deliveries.count_backlog()), studies=totals)


@router.get("/models")
def list_models(configuration: ConfigurationDependency) -> schemas.ModelListResponse:
    registry = configuration.rules.models
    models = (model for name in registry.list_names() for model in registry.list_versions(name))
    return schemas.ModelListResponse(
        models=[schemas.ModelEntry(**dict(model.identity), card=model.card) for model in models]
    )


@router.get("/models/{name}/{version}")
def get_model(
    name: str, version: str, configuration: ConfigurationDependency, store: StoreDependency, local: bool = False
) -> schemas.ModelResponse:
    """Return a model's card. With `local`, also score it on this site's patients, which can be slow."""
    registry = configuration.rules.models
    versions = registry.list_versions(name) if name in registry.list_names() else []
    if not (model := next((candidate for candidate in versions if candidate.identity.version == version), None)):
        raise HTTPException(404, "There is no such model.")
    if not local:
        return schemas.ModelResponse(**dict(model.identity), card=model.card)
    from gbm_cds.training.evaluation import local_scores  # slow to import, and seldom needed

    metrics = local_scores.compute_local_metrics(model, store, configuration)
    note = None if metrics else local_scores.TOO_FEW
    return schemas.ModelResponse(**dict(model.identity), card=model.card, local_figures=metrics, local_note=note)


@router.get("/audit", dependencies=[Depends(require_administrator)])
def list_audit_events(
    store: StoreDependency,
    kind: schemas.AuditKind = "actions",
    before: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
) -> schemas.AuditResponse:
    worklist = Worklist(store.database)
    rows, older = worklist.list_actions(before) if kind == "actions" else worklist.list_reads(before)
    events = [
        schemas.AuditEvent(
            at=format_local_time(row.at),
            actor=row.actor,
            text=row.text,
            study_uid=row.study_uid,
            accession=row.accession,
        )
        for row in rows
    ]
    return schemas.AuditResponse(kind=kind, events=events, older=older)


def build_report_entry(issued: IssuedReport) -> schemas.ReportEntry:
    report = issued.report
    return schemas.ReportEntry(
        number=report.number,
        patient_id=report.patient_id,
        issued_at=format_local_time(report.issued_at.timestamp()),
        withdrawn=report.withdrawn,
        changes=report.changes,
        review=report.review,
        pdf=build_report_url(issued, "report.pdf"),
        png=build_report_url(issued, "report.png"),
    )


def _parse_cursor(after: str) -> WorklistCursor:
    changed_at, _, uid = after.partition("_")
    try:
        return WorklistCursor(float(changed_at), uid)
    except ValueError as error:
        raise InvalidInputError(f"`after` is {after!r}; it must be the `older` of an earlier response.") from error


def _build_worklist_row(entry: WorklistEntry, undelivered: str | None) -> schemas.WorklistRow:
    study, changed_at = entry.study, entry.cursor.changed_at
    return schemas.WorklistRow(
        study_uid=study.uid,
        patient=study.patient,
        study_date=study.day,
        accession=study.accession,
        description=study.description,
        received_at=format_local_time(changed_at) if changed_at else None,
        state=entry.state,
        reason=entry.detail,
        review_reasons=entry.review_reasons,
        undelivered=undelivered,
    )


def _summarize_deliveries(rows: Sequence[Row[Any]], latest: IssuedReport) -> Iterator[schemas.DeliveryStatus]:
    """Yield, for each destination, the state of the files of `latest` and of any other file that is waiting."""
    files = set(latest.files)
    current = [row for row in rows if row.file in files or row.state == "waiting"]
    for destination in dict.fromkeys(row.destination for row in current):
        destination_rows = [row for row in current if row.destination == destination]
        yield schemas.DeliveryStatus(
            destination=destination,
            delivered=sum(row.state == "delivered" for row in destination_rows),
            waiting=sum(row.state == "waiting" for row in destination_rows),
            error=next((row.error for row in destination_rows if row.error and row.state == "waiting"), None),
        )
