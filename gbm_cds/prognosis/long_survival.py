"""IDH-wildtype glioblastoma: long against short survival, from the facts that a hospital's feed carries."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from gbm_cds.models.registry import ModelVersion
from gbm_cds.prognosis.additive_effects import AdditiveEffectsModel
from gbm_cds.prognosis.intervals import apply_logistic
from gbm_cds.prognosis.predictions import DIGITS, GroupPredictions, ModelSelector, PatientGroup, PredictionTarget
from gbm_cds.prognosis.timeline import DAYS_PER_MONTH

if TYPE_CHECKING:
    from gbm_cds.prognosis.boosted_trees import BoostedTreesModel

LONG_SURVIVAL_TARGET = PredictionTarget(
    "long_survival_clinical", "Long rather than short survival, from clinical facts"
)
EFFECTS_FILE, TREES_FILE = "effects.json", "trees.json"
SHORT_MONTHS, LONG_MONTHS = 9, 13
INTERPRETATION_NOTE = (
    f"Among patients who either live {LONG_MONTHS} months or more or die within {SHORT_MONTHS}, "
    "the share who live long. It is not the chance of being alive at any date."
)


def is_long_survival(survival_days: float, dead: bool) -> bool | None:
    """None for a patient who is in neither class."""
    months = survival_days / DAYS_PER_MONTH
    return True if months >= LONG_MONTHS else False if dead and months <= SHORT_MONTHS else None


def predict_long_survival(group: PatientGroup, model_selector: ModelSelector) -> Iterator[GroupPredictions]:
    elapsed, model = group.timeline.diagnosis, model_selector.select_model(LONG_SURVIVAL_TARGET.name)
    if elapsed.max_survived >= SHORT_MONTHS:
        lived = "has" if elapsed.min_survived >= SHORT_MONTHS else "may have"
        reason = f"The patient {lived} lived {SHORT_MONTHS} months since first diagnosis ({elapsed.since})"
        yield GroupPredictions(LONG_SURVIVAL_TARGET, group, f"{reason}, which rules out short survival.")
        return
    if model is None:
        yield GroupPredictions(
            LONG_SURVIVAL_TARGET, group, model_selector.explain_missing_model(LONG_SURVIVAL_TARGET.name)
        )
        return
    notes = [INTERPRETATION_NOTE]
    if elapsed.min_survived:
        notes.append("This is the outlook at diagnosis; the time survived since then improves it.")
    if elapsed.until_today >= SHORT_MONTHS:
        notes.append(f"Over {SHORT_MONTHS} months have passed, so the outcome may be known elsewhere.")
    fitted = _load_classifier(model)
    for exclusion_reason, subgroup in group.split_by(map(fitted.scope.get_exclusion_reason, group.patients)).items():
        if exclusion_reason:
            yield GroupPredictions(LONG_SURVIVAL_TARGET, subgroup, exclusion_reason)
            continue
        yield GroupPredictions(
            LONG_SURVIVAL_TARGET,
            subgroup,
            estimates=apply_logistic(fitted.predict_bounded_log_odds(subgroup.patients)),
            model=model.identity,
            inputs=fitted.inputs,
            get_missing_inputs=fitted.get_missing_inputs,
            notes=tuple(notes),
            explain=lambda facts: {
                "contributions": {
                    name: round(value, DIGITS) for name, value in fitted.compute_contributions(facts).items()
                }
            },
        )


@lru_cache(maxsize=4)
def _load_classifier(model: ModelVersion) -> AdditiveEffectsModel | BoostedTreesModel:
    if TREES_FILE in model.card.files:
        from gbm_cds.prognosis.boosted_trees import BoostedTreesModel  # XGBoost takes a second to import

        return BoostedTreesModel.model_validate_json(model.read_file(TREES_FILE))
    return AdditiveEffectsModel.model_validate_json(model.read_file(EFFECTS_FILE))
