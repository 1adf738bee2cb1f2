"""The liveness and Prometheus routes. They need no login and expose no patient data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from gbm_cds.store.studies import StudyState
from gbm_cds.store.worklist import Worklist
from gbm_cds.web.dependencies import MonitorDependency
from gbm_cds.web.health import HealthMonitor

router = APIRouter(include_in_schema=False)


@router.get("/healthz")
async def get_liveness(monitor: MonitorDependency) -> JSONResponse:
    """Fail only when the scheduler has stalled, the one fault that a restart fixes."""
    return JSONResponse({"status": "ok"}) if monitor.is_ticking() else JSONResponse({"status": "stalled"}, 503)


@router.get("/metrics")
def get_metrics(monitor: MonitorDependency) -> Response:
    registry = CollectorRegistry()
    registry.register(_GaugeCollector(monitor))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


@dataclass(frozen=True, eq=False)
class _GaugeCollector(Collector):
    monitor: HealthMonitor

    def collect(self) -> Iterator[GaugeMetricFamily]:
        store = self.monitor.store
        worklist, backlog = Worklist(store.database), store.deliveries.count_backlog()
        totals = dict.fromkeys(get_args(StudyState), 0) | worklist.count_by_state()
        yield _create_labelled_gauge("studies", "Studies in the store.", "state", totals)
        waiting = dict.fromkeys(self.monitor.get_destination_addresses(), 0)
        for row in backlog:
            waiting[row.destination] = waiting.get(row.destination, 0) + row.files
        yield _create_labelled_gauge("outbox_files", "Files waiting to be delivered.", "destination", waiting)
        faults = {check.part: check.status == "fault" for check in self.monitor.run_checks(backlog)}
        yield _create_labelled_gauge("fault", "1 for a part that the console shows as at fault.", "part", faults)
        for name, description, value in (
            ("last_image_timestamp_seconds", "When the last DICOM image came.", worklist.get_last_image_at()),
            (
                "last_message_timestamp_seconds",
                "When the last HL7 message came.",
                store.messages.get_last_received_at(),
            ),
            ("disk_free_bytes", "Free space on the store's disk.", store.files.get_free_gb() * 1e9),
        ):
            yield GaugeMetricFamily(f"gbm_cds_{name}", description, value or 0)


def _create_labelled_gauge(name: str, description: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"gbm_cds_{name}", description, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
