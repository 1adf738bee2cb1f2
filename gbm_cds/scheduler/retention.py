"""Deletes images and messages according to the storage settings."""

import time
from collections.abc import Iterable

from gbm_cds.config.settings import StorageSettings
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.stored_messages import delete_irrelevant_messages
from gbm_cds.store.store import Store

SECONDS_PER_DAY = 86400
ERASURE_MARKER_DAYS = 366  # longer than any job, and than the catch-up query's longest look-back


def apply_retention_policy(store: Store, storage: StorageSettings, committing_archives: Iterable[str] = ()) -> None:
    """Delete expired images whose results are delivered, and which each of `committing_archives` has committed.

    When the disk is nearly full, neither age nor commitment is required, and committed studies go first.
    """
    now = time.time()
    store.files.delete_abandoned_files()
    store.files.delete_erasure_markers(now - ERASURE_MARKER_DAYS * SECONDS_PER_DAY)
    undelivered_uids = {row.study_uid for row in store.deliveries.count_backlog()}
    uncommitted_uids = {uid for name in committing_archives for uid in store.commitments.list_uncommitted_studies(name)}
    rows = [row for row in reversed(store.studies.list_finished_with_images()) if row.uid not in undelivered_uids]
    for row in sorted(rows, key=lambda candidate: candidate.uid in uncommitted_uids):
        is_expired = row.images_changed_at < now - storage.keep_images_days * SECONDS_PER_DAY
        # Twice the limit, so that space is freed before any image has to be refused.
        if (is_expired and row.uid not in uncommitted_uids) or store.files.get_free_gb() < 2 * storage.least_free_gb:
            store.images.delete_images(row)


def delete_expired_messages(store: Store, storage: StorageSettings, rules: Hl7Rules) -> None:
    delete_irrelevant_messages(store, rules, time.time() - storage.keep_other_messages_days * SECONDS_PER_DAY)
