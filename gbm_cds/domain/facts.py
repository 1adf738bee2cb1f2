"""One statement about a patient, from any source other than images."""

from typing import Literal, Self

from pydantic import ValidationInfo, model_validator

from gbm_cds.domain.dates import is_partial_date
from gbm_cds.domain.fact_definition import FactValue as FactValue
from gbm_cds.domain.fact_definitions import load_fact_definitions
from gbm_cds.domain.record import Record

FACT_DEFINITIONS = load_fact_definitions()
# "manual" is typed into the console, and "imported" comes from a table.
FactOrigin = Literal["feed", "manual", "imported"]


class Fact(Record):
    """Dates are ISO, and as partial as they came: 2026, 2026-03, 2026-03-14."""

    name: str
    value: FactValue
    when: str = ""
    source: str = ""
    specimen: str = ""
    method: str = ""
    status: str = "final"
    rule: str = ""
    origin: FactOrigin = "feed"
    # Of a manual fact: the `result_key` of each laboratory result that the chart held when it was typed.
    known_results: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _validate_value(self, info: ValidationInfo) -> Self:
        """JSON is exempt, so that stored records always open; the chart builder leaves out the invalid ones."""
        if info.mode != "json" and (error := self.find_error()):
            raise ValueError(error)
        return self

    def find_error(self) -> str | None:
        if not (definition := FACT_DEFINITIONS.get(self.name)):
            return f"name={self.name!r} is not a declared fact"
        if not definition.is_valid(self.value):
            return f"{self.name} must be {definition.describe_valid_values()}, not {self.value!r}"
        if self.when and not is_partial_date(self.when):
            return f"when={self.when!r} is not an ISO date"
        return None

    @property
    def event_date(self) -> str:
        """The value of a date fact, and `when` of any other. Empty if the fact is undated."""
        return str(self.value) if FACT_DEFINITIONS[self.name].value_type == "date" else self.when

    @property
    def is_dated_event(self) -> bool:
        """Whether this is one occurrence of an event that can recur, rather than the value at first diagnosis."""
        definition = FACT_DEFINITIONS.get(self.name)
        if not definition or definition.scope != "event":
            return False
        return bool(self.when) or definition.resolution == "timeline_only"

    @property
    def entry_key(self) -> str:
        """Of an entered fact: a patient's later entry with the same key replaces it."""
        if not self.is_dated_event:
            return self.name
        definition = FACT_DEFINITIONS[self.name]
        is_one_of_several = definition.choices and definition.resolution == "timeline_only"
        return " ".join(filter(None, (self.name, self.event_date, str(self.value) if is_one_of_several else "")))

    @property
    def result_key(self) -> str:
        """Equal for a result that is sent again, and different once it is corrected."""
        return f"{self.specimen}|{self.value}|{self.status}"
