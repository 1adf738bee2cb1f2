"""The stored messages under one set of linked patient IDs, indexed in memory so that each is read once."""

import threading
from collections import OrderedDict
from collections.abc import Set
from weakref import WeakKeyDictionary

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.chart_builder import build_chart_from_entries
from gbm_cds.patients.hl7_mapping.entries import PatientEntry
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.hl7_mapping.statements import ExtractionCache
from gbm_cds.patients.message_index import MessageIndex, MessageSelection
from gbm_cds.patients.stored_messages import read_stored_entries
from gbm_cds.store.messages import MessageRepository
from gbm_cds.store.store import Store

MAX_CACHED_FEEDS = 256
MAX_CACHED_CHARTS = 8  # of each feed
READ_BATCH_SIZE = 200
LOCK_TIMEOUT_SECONDS = 0.02
_UNREADABLE_REVIEW_ENTRY = "Stored message {} [it can't be parsed under today's rules; check `encoding`]"


class PatientFeed:
    """A cache of the store, which it checks on every use. Thread-safe."""

    _last_id: int
    _fingerprint: tuple[object, ...]
    _entries: dict[int, list[PatientEntry] | None]  # of the messages of the last chart

    def __init__(self, patient_ids: frozenset[str], messages: MessageRepository, rules: Hl7Rules) -> None:
        self.patient_ids, self._messages, self._rules = patient_ids, messages, rules
        self._lock = threading.RLock()
        self._clear_index()

    def read_next_batch(self) -> bool:
        """Index up to READ_BATCH_SIZE more messages, and return whether all are now indexed.

        Returns False, too, while another thread is using the feed.
        """
        if not self._lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            return False
        try:
            if self._fingerprint and self._fingerprint != self._messages.get_fingerprint(
                self.patient_ids, self._last_id
            ):
                self._clear_index()
            batch = self._messages.list_messages(self.patient_ids, self._last_id, READ_BATCH_SIZE)
            for stored in batch:
                self._index.add_message(stored.id, read_stored_entries(stored, self._rules))
                self._last_id = stored.id
            if batch:
                self._fingerprint = self._messages.get_fingerprint(self.patient_ids, self._last_id)
            return len(batch) < READ_BATCH_SIZE
        finally:
            self._lock.release()

    def select_messages(self, *exclusions: Set[int]) -> list[MessageSelection]:
        """Return one selection for each set of excluded message IDs."""
        accession_numbers = [row.accession for row in self._messages.list_study_references(self.patient_ids)]
        with self._lock:
            while not self.read_next_batch():
                pass
            return [self._index.select_messages(accession_numbers, excluded_ids) for excluded_ids in exclusions]

    def build_chart(self, patient: Patient, excluded_ids: Set[int], entered_facts: tuple[Fact, ...] = ()) -> Chart:
        with self._lock:
            message_ids = self.select_messages(excluded_ids)[0].message_ids
            if (key := (patient, message_ids, entered_facts)) not in self._charts:
                if len(self._charts) >= MAX_CACHED_CHARTS:
                    del self._charts[next(iter(self._charts))]
                self._charts[key] = self._build_uncached_chart(patient, message_ids, entered_facts)
            return self._charts[key]

    def _build_uncached_chart(
        self, patient: Patient, message_ids: frozenset[int], entered_facts: tuple[Fact, ...]
    ) -> Chart:
        self._entries = {key: entries for key, entries in self._entries.items() if key in message_ids}
        for stored in self._messages.get_messages(message_ids - self._entries.keys()):
            self._entries[stored.id] = read_stored_entries(stored, self._rules)
        entries = [entry for message_entries in self._entries.values() for entry in message_entries or ()]
        chart = build_chart_from_entries(patient, entries, self._rules, entered_facts, self._extractions)
        unreadable = [_UNREADABLE_REVIEW_ENTRY.format(key) for key, value in self._entries.items() if value is None]
        return chart.model_copy(update={"review": (*chart.review, *unreadable)})

    def _clear_index(self) -> None:
        self._index = MessageIndex(self._rules)
        self._last_id = 0
        self._fingerprint = ()
        self._entries = {}
        self._extractions: ExtractionCache = {}
        self._charts: dict[object, Chart] = {}


# A feed holds its rules, so the `id` in its key can't be reused while it is cached.
_feeds: WeakKeyDictionary[Store, OrderedDict[tuple[int, frozenset[str]], PatientFeed]] = WeakKeyDictionary()
_feeds_lock = threading.Lock()


def get_patient_feed(patient_id: str, store: Store, rules: Hl7Rules) -> PatientFeed:
    patient_ids = frozenset(store.messages.find_linked_ids([patient_id]))
    with _feeds_lock:
        feeds, key = _feeds.setdefault(store, OrderedDict()), (id(rules), patient_ids)
        if key not in feeds:
            feeds[key] = PatientFeed(patient_ids, store.messages, rules)
        feeds.move_to_end(key)
        if len(feeds) > MAX_CACHED_FEEDS:
            feeds.popitem(last=False)
        return feeds[key]
