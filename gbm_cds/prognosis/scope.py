"""The patients that a model applies to: those within the range of its training data."""

from gbm_cds.domain.facts import FactValue
from gbm_cds.domain.formatting import format_fact_value, get_fact_title
from gbm_cds.domain.record import Record
from gbm_cds.prognosis.eligibility import Facts


class ModelScope(Record):
    required: tuple[str, ...] = ()
    levels: dict[str, tuple[FactValue, ...]] = {}
    limits: dict[str, tuple[float, float]] = {}

    def get_exclusion_reason(self, facts: Facts) -> str:
        """Why the model doesn't apply; empty if it does."""
        for name in self.required:
            if name not in facts:
                return f"{get_fact_title(name)} is unknown, and the model needs it."
        for name, levels in self.levels.items():
            if name in facts and facts[name] not in levels:
                value = format_fact_value(facts[name])
                return f"The model learnt from too few patients with {get_fact_title(name)} {value}."
        for name, (low, high) in self.limits.items():
            if name in facts and not low <= float(facts[name]) <= high:
                return f"{get_fact_title(name)} is outside the {low:.3g} to {high:.3g} that the model covers."
        return ""
