"""The store's state as plain data, for `status` and the web."""

from collections import Counter
from datetime import datetime
from typing import Any

from gbm_cds.store.store import Store
from gbm_cds.store.studies import StudyRow


def build_overview(store: Store, limit: int) -> dict[str, Any]:
    waiting: Counter[tuple[str, str | None]] = Counter()
    for row in store.deliveries.count_backlog():
        waiting[row.destination, row.error] += row.files
    last_message_at = store.messages.get_last_received_at()
    return {
        "studies": [build_study_entry(row) for row in store.studies.list_studies(limit=limit)],
        "outbox": [
            {"destination": destination, "files": files, "error": error}
            for (destination, error), files in waiting.items()
        ],
        "paused": store.files.pause_flag.exists(),
        "last_message_at": last_message_at and format_local_time(last_message_at),
        "free_gb": round(store.files.get_free_gb(), 1),
    }


def build_study_overview(store: Store, row: StudyRow) -> dict[str, Any]:
    latest = store.reports.get_latest_report(row.uid)
    return build_study_entry(row) | {
        "timeline": [
            {"at": format_local_time(event.at), "text": event.text, "actor": event.actor}
            for event in store.events.list_events(row.uid)
        ],
        "report": latest and latest.report.model_dump(mode="json", exclude_none=True),
        "summary": latest.summary if latest else "",
    }


def build_study_entry(row: StudyRow) -> dict[str, Any]:
    study = row.study
    return {
        "study_uid": row.uid,
        "patient_id": study.patient.id,
        "study_date": study.day and study.day.isoformat(),
        "accession": study.accession,
        "state": row.state,
        "reason": row.detail,
    }


def format_local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(" ", "seconds")
