"""An index of one patient's stored messages, which reads each once and selects the few that make the chart.

A message is *informative* if it may state a fact. Any other is *routine*, such as a blood count. A routine message
still matters if it shares a key with an informative one, which it may then correct or cancel, or if it is the latest
with its demographics.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

from gbm_cds.patients.chart_builder import read_orders, read_visit
from gbm_cds.patients.hl7_mapping.documents import read_documents
from gbm_cds.patients.hl7_mapping.entries import PatientEntry
from gbm_cds.patients.hl7_mapping.pharmacy import PHARMACY_TYPES, list_drug_texts
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.hl7_mapping.statements import may_contain_facts
from gbm_cds.patients.hl7_mapping.vital_status import CONTACT_EVENTS, list_vital_status_keys, may_change_vital_status

MessageKey = tuple[str, ...]


@dataclass(frozen=True)
class MessageSelection:
    message_ids: frozenset[int]
    # Equal for two selections that differ only in which routine message is the latest with its demographics.
    fingerprint: tuple[frozenset[int], frozenset[object]]


class MessageIndex:
    def __init__(self, rules: Hl7Rules) -> None:
        self._rules = rules
        self._informative_keys: dict[int, set[MessageKey]] = {}
        self._routine_ids_by_key: defaultdict[MessageKey, list[int]] = defaultdict(list)
        self._routine_ids_by_demographics: defaultdict[object, list[tuple[float, int]]] = defaultdict(list)

    def add_message(self, message_id: int, entries: list[PatientEntry] | None) -> None:
        """`entries` is None for a message that can't be parsed, which the chart lists for review."""
        keys: set[MessageKey] = set()
        is_informative = entries is None or len(entries) > 1
        for entry in entries or ():
            documents = list(read_documents(entry, self._rules))
            keys.update(key for document in documents for key in (document.key, document.replaces) if key)
            keys.update(list_vital_status_keys(entry), _list_order_keys(entry))
            is_informative = is_informative or bool(
                entry.merges
                or may_change_vital_status(entry)
                or any(map(self._rules.wording.therapy.is_mentioned, list_drug_texts(entry, self._rules)))
                or any(may_contain_facts(doc.title, doc.observations, self._rules.wording) for doc in documents)
            )
        if is_informative:
            self._informative_keys[message_id] = keys
        elif entries:
            (entry,) = entries
            for key in (*keys, *(("accession", number) for number, _ in read_orders(entry))):
                self._routine_ids_by_key[key].append(message_id)
            insort(self._routine_ids_by_demographics[_get_demographics(entry)], (entry.sent_epoch_seconds, message_id))

    def select_messages(self, accession_numbers: Iterable[str], excluded_ids: Set[int]) -> MessageSelection:
        """Select what the chart needs, with the orders of `accession_numbers`, as if `excluded_ids` were absent."""
        informative_ids = self._informative_keys.keys() - excluded_ids
        keys = {key for message_id in informative_ids for key in self._informative_keys[message_id]}
        keys.update(("accession", number) for number in accession_numbers)
        linked_ids = {message_id for key in keys for message_id in self._routine_ids_by_key.get(key, ())}
        required_ids = frozenset(informative_ids | (linked_ids - excluded_ids))
        latest_ids = {}
        for demographics, messages in self._routine_ids_by_demographics.items():
            included_ids = (message_id for _, message_id in reversed(messages) if message_id not in excluded_ids)
            if (latest_id := next(included_ids, None)) is not None:
                latest_ids[demographics] = latest_id
        return MessageSelection(required_ids.union(latest_ids.values()), (required_ids, frozenset(latest_ids)))


def _list_order_keys(entry: PatientEntry) -> Iterator[MessageKey]:
    """A pharmacy order may be stopped by a message that holds its number alone."""
    for segment in entry.segments if entry.message.type in PHARMACY_TYPES else ():
        if segment.name == "ORC" and (number := segment.get_text(2) or segment.get_text(3)):
            yield "pharmacy", entry.message.origin, number


def _get_demographics(entry: PatientEntry) -> object:
    """Return all that decides whose `entry` is, and which of the chart's name, visit and last contact it can give."""
    has_visit_fields = tuple(bool(value) for _, value in read_visit(entry, entry.segments))
    return (
        tuple((identifier, identifier.cx_components) for identifier in entry.identifiers),
        entry.pid.get_components(5),
        entry.birth_date_text,
        entry.sex,
        entry.message.type == "ADT",
        entry.message.event in CONTACT_EVENTS,
        has_visit_fields,
    )
