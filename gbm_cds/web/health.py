"""Health checks of the daemon's components."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sqlalchemy import Row

from gbm_cds.config.settings import Settings
from gbm_cds.store.overview import format_local_time
from gbm_cds.store.store import Store
from gbm_cds.store.worklist import Worklist
from gbm_cds.web.destination_probes import DestinationProbes

HealthStatus = Literal["ok", "idle", "fault"]


@dataclass(frozen=True)
class HealthCheck:
    part: str
    title: str
    status: HealthStatus
    text: str


@dataclass(frozen=True)
class HealthMonitor:
    settings: Settings
    store: Store
    is_ticking: Callable[[], bool]
    probes: DestinationProbes
    started_at: float = field(default_factory=time.time)

    def run_checks(self, backlog: Sequence[Row[Any]]) -> list[HealthCheck]:
        self.probes.refresh_results()
        return [
            self._check_scheduler(),
            self._check_images(),
            self._check_feed(),
            self._check_delivery(),
            *self._check_destinations(backlog),
            self._check_disk(),
        ]

    def get_destination_addresses(self) -> dict[str, str]:
        return {destination.name: destination.address for destination in self.settings.all_destinations}

    def explain_disabled_delivery(self) -> str | None:
        if not self.settings.deliver:
            return "Nothing is sent, since `deliver` is false in the settings."
        if not self.get_destination_addresses():
            return "Nothing is sent, since the settings name no PACS, EHR or other destination."
        if self.store.files.pause_flag.exists():
            return "Delivery is paused; `gbm-cds delivery resume` sends what is held."
        return None

    def _check_scheduler(self) -> HealthCheck:
        if self.is_ticking():
            return HealthCheck("scheduler", "Scheduler", "ok", "Running.")
        return HealthCheck(
            "scheduler", "Scheduler", "fault", "It has stalled, so no study advances. Restart the daemon."
        )

    def _check_images(self) -> HealthCheck:
        if last := Worklist(self.store.database).get_last_image_at():
            return HealthCheck("images", "DICOM images", "ok", f"The last came at {format_local_time(last)}.")
        return HealthCheck("images", "DICOM images", "idle", f"None has come yet to {self.settings.ae_title}.")

    def _check_feed(self) -> HealthCheck:
        """A site with no EHR that has never had a message is taken to have no feed."""
        last, limit_minutes = self.store.messages.get_last_received_at(), self.settings.wait.silent_feed_minutes
        text = f"The last message came at {format_local_time(last)}." if last else "No message has come yet."
        if (last or self.settings.ehr) and time.time() - (last or self.started_at) > 60 * limit_minutes:
            advice = "Reports may lack recent results; check the interface engine."
            return HealthCheck(
                "feed", "HL7 feed", "fault", f"Silent for over {limit_minutes:g} minutes. {text} {advice}"
            )
        return HealthCheck("feed", "HL7 feed", "ok" if last else "idle", text)

    def _check_delivery(self) -> HealthCheck:
        if reason := self.explain_disabled_delivery():
            return HealthCheck(
                "delivery", "Delivery", "fault" if self.store.files.pause_flag.exists() else "idle", reason
            )
        return HealthCheck("delivery", "Delivery", "ok", "On.")

    def _check_destinations(self, backlog: Sequence[Row[Any]]) -> Iterator[HealthCheck]:
        addresses = self.get_destination_addresses()
        status: HealthStatus
        for name in dict.fromkeys([*addresses, *(row.destination for row in backlog)]):
            destination_rows = [row for row in backlog if row.destination == name]
            errors = [row.error for row in destination_rows if row.error]
            problem = next(iter(errors), None) if name in addresses else "the settings no longer name it"
            text = (
                f"Files waiting: {sum(row.files for row in destination_rows)}."
                if destination_rows
                else "Nothing is waiting."
            )
            title = f"To {name} ({addresses.get(name, 'no address')})"
            if problem:
                status, remark = "fault", f"Delivery fails: {problem}"
            elif not (probe := self.probes.get_result(name)):
                status, remark = "idle", "It has not answered a check yet."
            elif probe.error:
                status, remark = "fault", f"The check at {format_local_time(probe.checked_at)} failed: {probe.error}"
            else:
                status, remark = "ok", f"It answered at {format_local_time(probe.checked_at)}."
            yield HealthCheck(f"destination:{name}", title, status, f"{text} {remark}")

    def _check_disk(self) -> HealthCheck:
        free_gb, min_free_gb = self.store.files.get_free_gb(), self.settings.storage.least_free_gb
        if free_gb < min_free_gb:
            text = (
                f"Only {free_gb:.1f} GB is free, under the {min_free_gb:g} GB limit, so images are refused. Make room."
            )
            return HealthCheck("disk", "Disk", "fault", text)
        return HealthCheck(
            "disk", "Disk", "ok", f"{free_gb:.1f} GB is free. Images are refused under {min_free_gb:g} GB."
        )
