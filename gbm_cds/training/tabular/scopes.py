"""The range of inputs on which a model was trained."""

from collections import Counter
from collections.abc import Iterable, Sequence

from gbm_cds.domain.facts import FACT_DEFINITIONS, FactValue
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.scope import ModelScope
from gbm_cds.training.tabular.cohort import MIN_PATIENTS_PER_OUTCOME

# How far past the values that it saw a model may be asked, as a fraction of their range.
FACT_MARGIN, RADIOMIC_MARGIN = 0.1, 0.5


def list_common_levels(name: str, patients: Sequence[Facts]) -> tuple[FactValue, ...]:
    """Commonest first."""
    counts = Counter(facts[name] for facts in patients if name in facts)
    ordered = sorted(counts, key=lambda level: (-counts[level], str(level)))
    return tuple(level for level in ordered if counts[level] >= MIN_PATIENTS_PER_OUTCOME)


def compute_scope(
    patients: Sequence[Facts], required: Iterable[str], numbers: Iterable[str], levels: Iterable[str] = ()
) -> ModelScope:
    limits = {}
    for name in numbers:
        seen = [float(facts[name]) for facts in patients if name in facts]
        margin = (max(seen) - min(seen)) * (FACT_MARGIN if name in FACT_DEFINITIONS else RADIOMIC_MARGIN)
        low, high = min(seen) - margin, max(seen) + margin
        if possible := name in FACT_DEFINITIONS and FACT_DEFINITIONS[name].limits:
            low, high = max(possible[0], min(round(low), *seen)), min(possible[1], max(round(high), *seen))
        limits[name] = (low, high)
    return ModelScope(
        required=tuple(required), limits=limits, levels={name: list_common_levels(name, patients) for name in levels}
    )
