"""Turn the rows of a table into facts to be entered."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import Fact, FactValue
from gbm_cds.domain.identity import is_same_patient
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.chart_builder import mark_origin
from gbm_cds.patients.fact_entry import create_entered_fact, require_possible_dates
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.store.store import Store


class ImportRow(NamedTuple):
    patient: Patient
    values: Mapping[str, FactValue]
    as_of: str | None  # the day on which the treatment state held
    event_date: str | None


class PreparedImport(NamedTuple):
    entries: list[tuple[Patient, Fact]]
    skipped_count: int  # of facts that a person has corrected by hand, which an import never replaces
    problems: list[tuple[list[int], str]]  # each with the indices of its rows


def prepare_import(rows: Sequence[ImportRow], source: str, store: Store, rules: Hl7Rules) -> PreparedImport:
    indices_by_patient: defaultdict[Patient, list[int]] = defaultdict(list)
    facts_by_patient: defaultdict[Patient, list[Fact]] = defaultdict(list)
    entries, skipped_count, problems = [], 0, []
    for index, row in enumerate(rows):
        indices_by_patient[row.patient].append(index)
        for name, value in row.values.items():
            day = (row.as_of if name == "treatment" else None) or row.event_date or ""
            try:
                facts_by_patient[row.patient].append(create_entered_fact(name, value, day, source))
            except InvalidInputError as error:
                problems.append(([index], str(error)))
    for patient, facts in facts_by_patient.items():
        manual_keys = {
            fact.entry_key
            for filed_patient, fact in store.entered_facts.list_facts([patient.id])
            if mark_origin(fact).origin == "manual" and is_same_patient(filed_patient, patient, rules)
        }
        new_facts = [fact for fact in facts if fact.entry_key not in manual_keys]
        skipped_count += len(facts) - len(new_facts)
        entries += [(patient, fact) for fact in new_facts]
        try:
            require_possible_dates(patient, new_facts, store, rules)
        except InvalidInputError as error:
            problems.append((indices_by_patient[patient], str(error)))
    return PreparedImport(entries, skipped_count, problems)
