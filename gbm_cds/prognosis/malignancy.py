"""Grade 2 or 3 glioma: malignancy and expected growth, from models that only a site can train."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from gbm_cds.models.registry import ModelVersion
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.predictions import GroupPredictions, ModelSelector, PatientGroup, PredictionTarget
from gbm_cds.prognosis.regression import RegressionModel
from gbm_cds.prognosis.timeline import SurvivalTimeline

REGRESSION_FILE = "regression.json"


@dataclass(frozen=True)
class MalignancyTarget:
    target: PredictionTarget
    meaning: str
    months: int = 0  # the horizon of a transformation


AT_DIAGNOSIS = MalignancyTarget(
    PredictionTarget("malignancy_at_diagnosis", "Malignant at first diagnosis"),
    "Malignant means contrast enhancement with raised cerebral blood volume. This is no reading of a perfusion scan.",
)
BEFORE_SURGERY = MalignancyTarget(
    PredictionTarget(
        "malignancy_before_surgery", "Malignant transformation within 2 years of diagnosis, without surgery"
    ),
    "Transformation means new contrast enhancement. This is the outlook at diagnosis, for a tumour not malignant then.",
    months=24,
)
AFTER_SURGERY = MalignancyTarget(
    PredictionTarget("malignancy_after_surgery", "Malignant transformation within 5 years of first surgery"),
    "Transformation means new contrast enhancement. This is the outlook at surgery, for a tumour not malignant then.",
    months=60,
)
VELOCITY = MalignancyTarget(
    PredictionTarget("predicted_growth_velocity", "Expected growth of the mean tumour diameter", "mm/year"),
    "Predicted from other patients, before radiotherapy or chemotherapy; it is no measurement of this tumour.",
)


def predict_malignancy_and_growth(group: PatientGroup, model_selector: ModelSelector) -> Iterator[GroupPredictions]:
    yield from _predict_target(AT_DIAGNOSIS, group, model_selector)
    for operated, subgroup in group.split_by(map(_has_had_surgery, group.patients)).items():
        yield from _predict_target(AFTER_SURGERY if operated else BEFORE_SURGERY, subgroup, model_selector)
    yield from _predict_target(VELOCITY, group, model_selector)


def _has_had_surgery(facts: Facts) -> bool:
    """A result from tissue shows that there was an operation, recorded or not."""
    tissue = "idh" in facts or facts.get("diagnosis_basis") == "pathology"
    return tissue or "surgery_date" in facts or "resection" in facts


def _predict_target(
    definition: MalignancyTarget, group: PatientGroup, model_selector: ModelSelector
) -> Iterator[GroupPredictions]:
    target, model = definition.target, model_selector.select_model(definition.target.name)
    if model is None:
        yield GroupPredictions(target, group, model_selector.explain_missing_model(target.name))
        return
    fitted = _load_regression(model)
    reasons = (
        _get_inapplicable_reason(definition, facts, group.timeline) or fitted.design.scope.get_exclusion_reason(facts)
        for facts in group.patients
    )
    for reason, subgroup in group.split_by(reasons).items():
        if reason:
            yield GroupPredictions(target, subgroup, reason)
            continue
        yield GroupPredictions(
            target,
            subgroup,
            estimates=fitted.predict_estimates(subgroup.patients),
            model=model.identity,
            inputs=fitted.design.names,
            get_missing_inputs=fitted.design.get_missing_inputs,
            notes=(definition.meaning,),
            explain=fitted.explain_prediction,
        )


def _get_inapplicable_reason(definition: MalignancyTarget, facts: Facts, timeline: SurvivalTimeline) -> str:
    """Return why `definition` no longer applies to the patient, or an empty string."""
    if definition is VELOCITY:
        started = "radiotherapy_date" in facts or "chemotherapy_date" in facts
        return "Radiotherapy or chemotherapy has started, which the model doesn't cover." if started else ""
    if definition is AT_DIAGNOSIS:
        is_nonenhancing = facts.get("enhancement") == "no"
        return "The tumour doesn't enhance, so it is not malignant by this definition." if is_nonenhancing else ""
    if facts.get("enhancement") == "yes":
        return "The tumour already enhances with contrast."
    elapsed = timeline.surgery if definition is AFTER_SURGERY else timeline.diagnosis
    if elapsed is None:
        return "The date of first surgery is unknown, and the time is counted from it."
    return "That time has already passed." if elapsed.until_today >= definition.months else ""


@lru_cache(maxsize=8)
def _load_regression(model: ModelVersion) -> RegressionModel:
    return RegressionModel.model_validate_json(model.read_file(REGRESSION_FILE))
