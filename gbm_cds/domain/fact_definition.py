"""The declaration of one fact: its value type, scope, resolution policy and table headings."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from gbm_cds.domain.dates import is_partial_date
from gbm_cds.domain.errors import InvalidInputError

FactValue = str | int | float
# "specimen" facts are laboratory results. "event" facts can recur, and each occurrence has its own date.
FactScope = Literal["patient", "specimen", "event"]
ResolutionPolicy = Literal[
    "first_episode",  # the most authoritative statement within `episode_days` of first diagnosis
    "first_diagnosis",  # the earliest date, unless an older trace of the tumour contradicts it
    "nearest_diagnosis",  # the last score before diagnosis, or else the first after it
    "earliest",
    "latest",
    "constant",  # all statements must agree, whatever their dates
    "treatment_state",  # the latest statement; "untreated" conflicts with any treatment before it
    "timeline_only",  # no single value
]
YES_NO = ("yes", "no")


@dataclass(frozen=True)
class FactDefinition:
    """A value is one of `choices`, a number within `limits` that is a multiple of `step`, or else an ISO date."""

    name: str
    title: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None
    step: int | None = None
    scope: FactScope = "patient"
    resolution: ResolutionPolicy = "first_episode"
    column_aliases: tuple[str, ...] = ()  # in snake_case

    @property
    def value_type(self) -> Literal["category", "number", "date"]:
        return "category" if self.choices else "number" if self.limits else "date"

    def is_valid(self, value: FactValue) -> bool:
        if self.choices:
            return value in self.choices
        if not self.limits:
            return isinstance(value, str) and is_partial_date(value)
        low, high = self.limits
        return not isinstance(value, str) and low <= value <= high and not (self.step and value % self.step)

    def describe_valid_values(self) -> str:
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        if not self.limits:
            return "a date, written as 2024-03-14, 2024-03 or 2024"
        step_text = f", in steps of {self.step}" if self.step else ""
        return f"a number from {self.limits[0]:g} to {self.limits[1]:g}{step_text}"

    def parse_value(self, text: str) -> FactValue:
        """Convert the canonical spelling in `text` to a value, or raise InvalidInputError."""
        value: FactValue = text.strip()
        if self.limits:
            with suppress(ValueError):
                number = float(text)
                value = int(number) if number.is_integer() else number
        if not self.is_valid(value):
            raise InvalidInputError(f"{self.title} must be {self.describe_valid_values()}, not {text[:40]!r}.")
        return value
