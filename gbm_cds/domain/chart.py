"""A patient's facts, after conflicts and corrections are resolved."""

from typing import Literal

from gbm_cds.domain.facts import Fact, FactOrigin, FactValue
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.record import Record

# Why messages under a patient's ID were left out of the chart.
IdentityConflict = Literal["other_issuer", "ambiguous_issuer", "demographics"]


class Visit(Record):
    """What the EHR needs to file a report. Each field is a list of HL7 components, unescaped."""

    patient_class: str = ""
    number: tuple[str, ...] = ()
    ordering_provider: tuple[str, ...] = ()


class MarkerResult(Record):
    """One laboratory result, or one that a person entered in its place."""

    name: str
    value: FactValue
    specimen: str = ""
    date: str = ""
    origin: FactOrigin = "feed"


class EntryDisagreement(Record):
    """A typed fact that differs from a laboratory's result. It is used unless the result came after it."""

    entered: Fact
    laboratory: Fact
    is_entry_used: bool


class Chart(Record):
    patient: Patient
    facts: dict[str, Fact] = {}  # the one value of each fact that holds at first diagnosis; none if in conflict
    history: tuple[Fact, ...] = ()  # every statement that still stands, later surgeries and scores included
    conflicts: dict[str, tuple[Fact, ...]] = {}
    review: tuple[str, ...] = ()  # text that names a marker, but that no rule could read with confidence
    notes: tuple[str, ...] = ()  # for the report, such as why messages under this ID were left out
    visit: Visit = Visit()
    orders: dict[str, Visit] = {}  # by accession number: the visit and provider that each study was ordered under
    # The components of PID-3 that the EHR now files under, after any merge; a tuple where one has subcomponents.
    identifier: tuple[str | tuple[str, ...], ...] = ()
    name: tuple[str, ...] = ()  # the components of PID-5, which can hold what a DICOM name can't
    identity_conflicts: tuple[IdentityConflict, ...] = ()
    merged_ids: tuple[Patient, ...] = ()  # the IDs, with their issuers, that merges join to the patient's
    namesakes: tuple[Patient, ...] = ()  # the same IDs under other issuers, which are other people's
    entry_disagreements: tuple[EntryDisagreement, ...] = ()
    impossible_facts: tuple[Fact, ...] = ()  # left out, since they are dated before the patient's birth

    @property
    def values(self) -> dict[str, FactValue]:
        return {name: fact.value for name, fact in self.facts.items()}
