"""IDH-wildtype glioblastoma: the survival curve and its median, conditioned on the time already survived."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gbm_cds.prognosis.cox import CoxModel
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.predictions import (
    DIGITS,
    Floats,
    GroupPredictions,
    ModelSelector,
    PatientGroup,
    PredictionTarget,
)
from gbm_cds.prognosis.survival_curve import TARGETS_BY_MONTH, explain_curve, load_cox_model, predict_horizons

MODEL_NAME = "survival_glioblastoma"
MEDIAN_SURVIVAL = PredictionTarget("median_survival", "Median survival from first diagnosis", "months")
GLIOBLASTOMA_TARGETS = {
    6: PredictionTarget("survival_6_months", "Survival 6 months after first diagnosis"),
    12: TARGETS_BY_MONTH[12],
    24: TARGETS_BY_MONTH[24],
}
TREATMENT_NOTE = "The model knows nothing of radiotherapy or chemotherapy."
MEDIAN_NOTE = (
    "Half of similar patients live longer. The interval is that of the median, not of this patient's survival."
)


def predict_glioblastoma_survival(group: PatientGroup, model_selector: ModelSelector) -> Iterator[GroupPredictions]:
    model = model_selector.select_model(MODEL_NAME)
    if model is None:
        yield GroupPredictions(MEDIAN_SURVIVAL, group, model_selector.explain_missing_model(MODEL_NAME))
        return
    cox, survived_months = load_cox_model(model), group.timeline.diagnosis.min_survived
    template = GroupPredictions(
        MEDIAN_SURVIVAL,
        group,
        model=model.identity,
        inputs=cox.design.names,
        get_missing_inputs=cox.design.get_missing_inputs,
        notes=(TREATMENT_NOTE, *group.timeline.diagnosis.conditioning_notes),
    )
    for reason, subgroup in group.split_by(map(cox.design.scope.get_exclusion_reason, group.patients)).items():
        if reason:
            yield GroupPredictions(MEDIAN_SURVIVAL, subgroup, reason)
            continue
        months = cox.list_covered_months(subgroup.patients[0], survived_months)
        yield from _predict_median(cox, replace(template, group=subgroup), months)
        yield from predict_horizons(cox, replace(template, group=subgroup), GLIOBLASTOMA_TARGETS, months)


def interpolate_median(months: Floats, survival: Floats) -> Floats:
    """Return the month at which `survival`, with `months` on its first axis, falls to 0.5; NaN if it never does."""
    index = np.argmax(survival <= 0.5, axis=0)
    before, after = (np.take_along_axis(survival, at[None], 0)[0] for at in (index - 1, index))
    fraction = np.divide(before - 0.5, before - after, out=np.full(index.shape, np.nan), where=index > 0)
    return np.asarray(months[index - 1] + fraction * (months[index] - months[index - 1]))


def _predict_median(cox: CoxModel, template: GroupPredictions, months: list[int]) -> Iterator[GroupPredictions]:
    group, survived_months = template.group, template.group.timeline.diagnosis.min_survived
    survival = cox.predict_survival(group.patients, survived_months, months).reshape(-1, len(group.rows), 3)
    medians = interpolate_median(
        np.array([survived_months, *months], float), np.concatenate([np.ones((1, len(group.rows), 3)), survival])
    )
    is_reached = ~np.isnan(medians).any(axis=1)

    def explain_median(facts: Facts) -> dict[str, Any]:
        contributions = {name: round(-value, DIGITS) for name, value in cox.compute_contributions(facts).items()}
        explanation = {"contributions": contributions, "contribution_scale": "minus log hazard"}
        return explain_curve(cox, facts, survived_months, months) | explanation

    for has_median, subgroup in group.split_by(is_reached.tolist()).items():
        if has_median:
            notes = (MEDIAN_NOTE, *template.notes)
            yield replace(template, group=subgroup, estimates=medians[is_reached], notes=notes, explain=explain_median)
        else:
            yield GroupPredictions(MEDIAN_SURVIVAL, subgroup, "Too few such patients were followed that long.")
