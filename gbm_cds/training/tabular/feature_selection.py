"""Method C's reduction of many inputs to few. Each step sees the training patients only."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.stats.contingency import association, crosstab

from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.prognosis.design_matrix import Covariate, RegressionDesign
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.tabular.scopes import compute_scope, list_common_levels

Names = tuple[str, ...]

PREOPERATIVE_FACTS = (
    "age",
    "sex",
    "side",
    "cortical_architecture",
    "lobe",
    "growth_pattern",
    "multifocal",
    "gliomatosis",
    "enhancement",
)
PATHOLOGY_REQUIRED = ("grade", "idh")
STEPS = {"age": 10, "ki67": 10, "karnofsky": 10}  # the numeric facts, and the step that a ratio is quoted per
# Keeps a coefficient finite when one level has no events. It moves the others by about a ten-thousandth.
RIDGE = 0.01


@dataclass(frozen=True)
class SelectionThresholds:
    correlation: float = 0.8
    # The paper gives no figure for these two.
    cramers_v: float = 0.6
    missing_fraction: float = 0.3


LIMITS = SelectionThresholds()


def list_postoperative_facts(paper: bool) -> Names:
    """By default 1p/19q stands in for histology, whose labels changed with WHO 2016 and 2021."""
    return (*PATHOLOGY_REQUIRED, "diagnosis" if paper else "codeletion_1p19q", *PREOPERATIVE_FACTS, "ki67", "resection")


def is_mostly_known(name: str, patients: Sequence[Facts]) -> bool:
    return sum(name not in facts for facts in patients) <= LIMITS.missing_fraction * len(patients)


def build_input(name: str, patients: Sequence[Facts]) -> Covariate | None:
    """None if it doesn't vary."""
    if name in FACT_DEFINITIONS and name not in STEPS:
        levels = list_common_levels(name, patients)
        return Covariate(name=name, levels=levels) if len(levels) > 1 else None
    values = [float(facts[name]) for facts in patients if name in facts]
    return Covariate(name=name, per=STEPS.get(name) or np.std(values).item()) if len(set(values)) > 1 else None


def build_design(names: Names, patients: Sequence[Facts], required: Collection[str] = ()) -> RegressionDesign:
    """A radiomic feature is always required, since all of a scan's are known or none is."""
    inputs = tuple(entry for name in names if (entry := build_input(name, patients)))
    columns = np.hstack([np.empty((len(patients), 0)), *(entry.encode_columns(patients) for entry in inputs)])
    means = np.nanmean(columns, axis=0)
    centred, known = np.nan_to_num(columns - means), (~np.isnan(columns)).sum(0)
    scope = compute_scope(
        patients,
        required=(*required, *(name for name in names if name not in FACT_DEFINITIONS)),
        numbers=dict.fromkeys([*(entry.name for entry in inputs if not entry.levels), *STEPS.keys() & required]),
        levels=[name for name in required if name not in STEPS],
    )
    covariance = centred.T @ centred / np.sqrt(np.outer(known, known))
    return RegressionDesign(scope=scope, inputs=inputs, means=means.tolist(), covariance=covariance.tolist())


def compute_cramers_v(first: str, second: str, patients: Sequence[Facts]) -> float:
    both = [(str(facts[first]), str(facts[second])) for facts in patients if first in facts and second in facts]
    counts = crosstab(*zip(*both, strict=True)).count if both else np.empty((0, 0))
    return float(association(counts, method="cramer")) if min(counts.shape) > 1 else 0.0


def screen_facts(candidates: Names, patients: Sequence[Facts]) -> Names:
    """Without the facts that are often missing, constant, or much the same as an earlier one."""
    selected: list[str] = []
    for name in candidates:
        rivals = [] if name in STEPS else [selected_name for selected_name in selected if selected_name not in STEPS]
        distinct = all(compute_cramers_v(name, selected_name, patients) <= LIMITS.cramers_v for selected_name in rivals)
        if distinct and is_mostly_known(name, patients) and build_input(name, patients):
            selected.append(name)
    return tuple(selected)


def drop_correlated_features(features: Names, patients: Sequence[Facts]) -> Names:
    """Of each closely correlated pair, drops the one more correlated with the rest, as caret does for wide tables."""
    design = build_design(features, patients)
    if len(design.names) < 2:
        return design.names
    correlation: Floats = np.abs(np.atleast_2d(np.corrcoef(design.build_matrix(patients), rowvar=False)))
    typical = correlation.mean(0).round(12)  # shape repeats in each sequence, and the copies must tie
    first, second = np.nonzero(np.triu(correlation > LIMITS.correlation, 1))
    dropped = set(np.where(typical[second] > typical[first], second, first).tolist())
    return tuple(name for index, name in enumerate(design.names) if index not in dropped)


def select_stepwise(names: Names, aic: Callable[[Names], float]) -> Names:
    """Backward from the full model, one whole input at a time, as MASS's stepAIC does by default."""
    cached_aic = cache(aic)
    while True:
        best = min([names, *(names[:index] + names[index + 1 :] for index in range(len(names)))], key=cached_aic)
        if best == names:
            return names
        names = best


def build_stepwise_design(
    names: Names, patients: Sequence[Facts], required: Collection[str], log_likelihood: Callable[[Floats], float]
) -> RegressionDesign:
    full = build_design(names, patients)
    terms, owners = full.build_matrix(patients), np.array(full.term_inputs, str)

    def compute_aic(chosen: Names) -> float:
        columns = terms[:, np.isin(owners, chosen)]
        return 2 * (int(columns.shape[1]) - log_likelihood(columns))

    return build_design(select_stepwise(full.names, compute_aic), patients, required)
