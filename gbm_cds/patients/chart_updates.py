"""Apply new messages: mark a patient's studies for reprocessing only if the messages change what a report says."""

import logging
from collections import defaultdict
from collections.abc import Collection, Set
from itertools import batched

from gbm_cds.domain.errors import format_redacted_traceback
from gbm_cds.domain.images import Study
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.chart_summary import compute_chart_digest
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.patient_feed import get_patient_feed
from gbm_cds.patients.patient_records import load_chart
from gbm_cds.store.messages import BATCH_SIZE
from gbm_cds.store.store import Store

log = logging.getLogger(__name__)


def apply_new_messages(store: Store, rules: Hl7Rules) -> bool:
    """Give each patient with new messages one turn, the shortest backlog first. Return whether any are left.

    A turn reads one batch at most, so that one patient's backlog doesn't delay another's result.
    """
    rows = store.messages.list_new_messages()
    ids_by_message = defaultdict(set)
    for row in rows:
        ids_by_message[row.id].add(row.patient_id)
    messages_by_ids = defaultdict(set)
    for message_id, patient_ids in ids_by_message.items():
        messages_by_ids[frozenset(patient_ids)].add(message_id)
    _apply_unimaged_messages(messages_by_ids, store)
    merge_ids, has_backlog = {row.id for row in rows if row.merges}, False
    for named_ids, message_ids in sorted(messages_by_ids.items(), key=lambda item: len(item[1])):
        linked_ids = store.messages.find_linked_ids(named_ids)
        try:
            # A merge also changes which studies a report may draw on.
            is_changed = bool(message_ids & merge_ids) or _find_chart_change(message_ids, linked_ids, store, rules)
        except Exception as error:  # the same error then fails this patient's studies, where a person sees it
            log.error("%s", format_redacted_traceback(error))
            is_changed = True
        if is_changed is None:
            has_backlog = True
        else:
            store.messages.mark_applied(message_ids, linked_ids if is_changed else ())
    return has_backlog


def _apply_unimaged_messages(messages_by_ids: dict[frozenset[str], set[int]], store: Store) -> None:
    """Apply in bulk, and remove from `messages_by_ids`, most of a feed: messages on patients with no study."""
    for batch in batched(list(messages_by_ids), BATCH_SIZE, strict=False):
        linked_ids = store.messages.find_linked_ids(frozenset().union(*batch))
        studies = store.messages.list_study_references(linked_ids)
        imaged_ids = store.messages.find_linked_ids({row.patient_id for row in studies})
        groups = [messages_by_ids.pop(named_ids) for named_ids in batch if imaged_ids.isdisjoint(named_ids)]
        if groups:  # marking the patients' studies covers a first one that is arriving now
            store.messages.mark_applied(set().union(*groups), linked_ids - imaged_ids)


def _find_chart_change(
    message_ids: Set[int], patient_ids: Collection[str], store: Store, rules: Hl7Rules
) -> bool | None:
    """Return whether `message_ids` change the chart of a study's patient, or None if its feed is still being read."""
    studies = store.messages.list_study_references(patient_ids)
    patients = {Study.model_validate_json(row.record).patient for row in studies}
    if not all(get_patient_feed(patient_id, store, rules).read_next_batch() for patient_id in {p.id for p in patients}):
        return None
    return any(_does_chart_change(patient, message_ids, store, rules) for patient in patients)


def _does_chart_change(patient: Patient, message_ids: Set[int], store: Store, rules: Hl7Rules) -> bool:
    """Both charts are read by today's `rules`, so an edited rule or an upgrade alone is no change."""
    feed = get_patient_feed(patient.id, store, rules)
    new_ids = {row.id for row in store.messages.list_new_messages(feed.patient_ids)}
    exclusions = (new_ids, new_ids - message_ids)
    if len({selection.fingerprint for selection in feed.select_messages(*exclusions)}) == 1:
        return False
    return len({compute_chart_digest(load_chart(patient, store, rules, excluded)) for excluded in exclusions}) > 1
