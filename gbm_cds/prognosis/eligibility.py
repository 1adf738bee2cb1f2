"""The one table that sends each diagnosis to at most one survival model."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

from pydantic import model_validator

from gbm_cds.domain.facts import FACT_DEFINITIONS, FactValue
from gbm_cds.domain.record import Record

Facts = Mapping[str, FactValue]
UNKNOWN = "unknown"


class EligiblePopulation(Record):
    when: dict[str, tuple[str | int, ...]] = {}
    model: Literal["long_survival_clinical", "survival_5_years"] | None = None
    reason: str = ""
    note: str = ""

    @model_validator(mode="after")
    def _validate_population(self) -> Self:
        if bool(self.model) == bool(self.reason):
            raise ValueError("a population needs either a model or a reason")
        for name, values in self.when.items():
            if name not in FACT_DEFINITIONS:
                raise ValueError(f"{name!r} is not a fact")
            kind = FACT_DEFINITIONS[name]
            for value in values:
                if value not in (*kind.choices, UNKNOWN) and not (kind.limits and isinstance(value, int)):
                    raise ValueError(f"{value!r} is not a value of {name}")
        return self

    def matches_facts(self, facts: Facts) -> bool:
        return all(facts.get(name, UNKNOWN) in values for name, values in self.when.items())


class EligibilityRules(Record):
    adult_from_age: int
    population: tuple[EligiblePopulation, ...]

    def get_age_exclusion(self, facts: Facts) -> str:
        """Return why no model covers a patient of this age; empty for an adult, or if the age is unknown."""
        child = float(facts.get("age", self.adult_from_age)) < self.adult_from_age
        return f"No model covers patients under {self.adult_from_age}." if child else ""

    def assign_populations(self, patients: Sequence[Facts]) -> list[EligiblePopulation]:
        names = sorted({name for population in self.population for name in population.when})
        default_population = EligiblePopulation(reason="No model covers this diagnosis.")
        population_cache: dict[tuple[FactValue | None, ...], EligiblePopulation] = {}

        def assign_population(facts: Facts) -> EligiblePopulation:
            if reason := self.get_age_exclusion(facts):
                return EligiblePopulation(reason=reason)
            key = tuple(map(facts.get, names))
            if key not in population_cache:
                population_cache[key] = next(
                    (candidate for candidate in self.population if candidate.matches_facts(facts)), default_population
                )
            return population_cache[key]

        return [assign_population(facts) for facts in patients]


def has_glioma_diagnosis(facts: Facts) -> bool:
    """A working diagnosis counts. A grade or a marker alone doesn't: it may be another tumour's."""
    return "diagnosis" in facts


def add_implied_diagnosis(facts: Facts) -> Facts:
    """In a table of glioma patients, unlike in a hospital's feed, a grade or an IDH status implies the diagnosis."""
    implied = "diagnosis" not in facts and ("grade" in facts or "idh" in facts)
    return {**facts, "diagnosis": "diffuse_glioma"} if implied else facts
