"""Retrieve the studies that reached the PACS while the daemon was down, or could not reach it.

A PACS cannot be queried by arrival time. So the daemon saves a snapshot of the PACS's recent studies at intervals, and
after an outage retrieves those that the last snapshot lacks. Studies from before installation, and those that the PACS
chose not to forward, are in a snapshot, and stay where they are.
"""

import logging
import time
from collections.abc import Iterable
from datetime import date, timedelta

from gbm_cds.dicom.retrieval import StudyMatch, find_dated_studies
from gbm_cds.domain.codes import derive_chain_id
from gbm_cds.domain.errors import DeliveryError
from gbm_cds.domain.images import Study
from gbm_cds.domain.record import Record
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.scheduler.prior_studies import PriorStudyFetcher

log = logging.getLogger(__name__)

SNAPSHOT_FILE = "catch_up.json"
SNAPSHOT_INTERVAL_SECONDS = 3600
FIRST_RETRY_SECONDS = 5
MODALITIES = ("MR", "SM")


class ArchiveSnapshot(Record):
    archive: str
    first_day: date
    last_day: date
    instance_counts: dict[str, int]  # by the hash of the study's UID


class CatchUpQuery:
    def __init__(self, fetcher: PriorStudyFetcher) -> None:
        self._fetcher, self._store = fetcher, fetcher.store
        self._lookback = timedelta(days=fetcher.configuration.settings.catch_up.days)
        self._snapshot_path = self._store.files.root / SNAPSHOT_FILE
        self._follows_outage, self._failure_count, self._due_time = True, 0, 0.0
        self._failed_uids: set[str] = set()

    def run_when_due(self) -> None:
        if not (self._lookback and self._fetcher.is_enabled) or time.monotonic() < self._due_time:
            return
        # Set first, so that any exception leads to a retry.
        self._due_time = time.monotonic() + min(FIRST_RETRY_SECONDS * 2**self._failure_count, SNAPSHOT_INTERVAL_SECONDS)
        try:
            self.run_query()
        except DeliveryError as error:
            if not self._failure_count:
                log.warning("The catch-up query failed, and will be tried again: %s", error)
            self._failure_count += 1
        else:
            self._failure_count, self._due_time = 0, time.monotonic() + SNAPSHOT_INTERVAL_SECONDS

    def run_query(self) -> None:
        """Save a new snapshot. If it follows a start or a failure, first retrieve what the previous one lacks."""
        follows_outage, self._follows_outage = self._follows_outage, True
        client, previous, today = self._fetcher.client, self._read_snapshot(), date.today()
        first_day = min(previous.last_day, today) - self._lookback if previous else today - self._lookback
        matches = [
            match
            for modality in MODALITIES
            # The PACS's date may be a day ahead of ours.
            for match in find_dated_studies(client, modality, first_day, today + timedelta(days=1))
            if self._fetcher.is_routed(match.study, modality)
        ]
        failure = self._retrieve_studies(
            match.study
            for match in matches
            if self._is_incomplete(match.study.uid)
            or (previous and follows_outage and self._is_missed(match, previous))
        )
        counts = {derive_chain_id(match.study.uid): match.instance_count for match in matches}
        snapshot = ArchiveSnapshot(archive=str(client), first_day=first_day, last_day=today, instance_counts=counts)
        with write_atomically(self._snapshot_path) as staging_path:
            staging_path.write_text(snapshot.model_dump_json(), encoding="utf-8")
        self._follows_outage = False
        if failure:
            raise failure

    def _retrieve_studies(self, studies: Iterable[Study]) -> DeliveryError | None:
        """Return the last failure, if any. A study that fails does not hold up the others, and is tried again."""
        failure = None
        for study in studies:
            row = self._store.studies.get_study(study.uid)
            try:
                if row and row.wanted and not row.fetching_until:  # pushed to us, so its analysis is not suspended
                    self._fetcher.restore_images(study.uid)
                else:
                    self._fetcher.fetch_studies([study], for_report=True)
                self._failed_uids.discard(study.uid)
            except DeliveryError as error:
                self._failed_uids.add(study.uid)
                failure = error
        return failure

    def _is_incomplete(self, uid: str) -> bool:
        row = self._store.studies.get_study(uid)
        if not (row and row.wanted) or row.withdrawn or self._store.images.get_removal_time(uid):
            return False
        return bool(row.fetching_until or uid in self._failed_uids or self._store.images.count_refused(uid))

    def _is_missed(self, match: StudyMatch, previous: ArchiveSnapshot) -> bool:
        uid = match.study.uid
        row, previous_count = self._store.studies.get_study(uid), previous.instance_counts.get(derive_chain_id(uid))
        is_new = previous_count is None and bool(match.study.day and match.study.day >= previous.first_day)
        if not row:
            return is_new and not self._store.files.is_erased(uid)
        # The outage may have interrupted its transfer. Only the series that are incomplete here are retrieved.
        has_grown = row.wanted and previous_count not in (None, match.instance_count)
        return (is_new or has_grown) and not (row.withdrawn or self._store.images.get_removal_time(uid))

    def _read_snapshot(self) -> ArchiveSnapshot | None:
        if not self._snapshot_path.exists():
            return None
        snapshot = ArchiveSnapshot.model_validate_json(self._snapshot_path.read_bytes())
        return snapshot if snapshot.archive == str(self._fetcher.client) else None
