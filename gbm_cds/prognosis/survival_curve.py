"""Grade 2 or 3 glioma: the survival curve, from the best-validated model whose inputs are known."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from gbm_cds.domain.facts import FactValue
from gbm_cds.domain.findings import CurvePoint
from gbm_cds.models.registry import SHIPPED_DIRECTORY, ModelVersion
from gbm_cds.prognosis.cox import CoxModel
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.predictions import DIGITS, GroupPredictions, ModelSelector, PatientGroup, PredictionTarget

COX_FILE = "cox.json"
CURVE_STEP_MONTHS = 3
FIVE_YEARS = PredictionTarget("survival_5_years", "Survival 5 years after first diagnosis")
TARGETS_BY_MONTH = {
    60: FIVE_YEARS,
    12: PredictionTarget("survival_1_year", "Survival 1 year after first diagnosis"),
    24: PredictionTarget("survival_2_years", "Survival 2 years after first diagnosis"),
    120: PredictionTarget("survival_10_years", "Survival 10 years after first diagnosis"),
}


@dataclass(frozen=True)
class CoxVariant:
    """One of method C's six Cox models."""

    letter: str
    name: str
    title: str
    clinical: bool = True
    pathology: bool = False
    radiomics: bool = False
    stratum: str = ""


PREOPERATIVE = CoxVariant("a", "survival_preoperative", "pre-operative facts")
PREOPERATIVE_RADIOMICS = CoxVariant(
    "b", "survival_preoperative_radiomics", "pre-operative facts and radiomics", radiomics=True
)
POSTOPERATIVE = CoxVariant("c", FIVE_YEARS.name, "post-operative facts", pathology=True)
BY_IDH = CoxVariant("d", "survival_by_idh", "post-operative facts, stratified by IDH", pathology=True, stratum="idh")
POSTOPERATIVE_RADIOMICS = CoxVariant(
    "e", "survival_postoperative_radiomics", "post-operative facts and radiomics", pathology=True, radiomics=True
)
RADIOMICS = CoxVariant("f", "survival_radiomics", "radiomics alone", clinical=False, radiomics=True)
VARIANTS = (PREOPERATIVE, PREOPERATIVE_RADIOMICS, POSTOPERATIVE, BY_IDH, POSTOPERATIVE_RADIOMICS, RADIOMICS)


@dataclass(frozen=True)
class CandidateCoxModel:
    variant: CoxVariant
    model: ModelVersion
    cox: CoxModel

    def get_rank(self, stratum: str) -> tuple[bool, bool, bool, bool, float]:
        """The C-index comes last, since the models may have been tested on different patients."""
        reaches_five_years = self.cox.baselines[stratum].followed_months >= 60
        is_site_model = not self.model.directory.is_relative_to(SHIPPED_DIRECTORY)
        lower_bound = (self.model.card.performance[0].interval or (0,))[0]
        return self.model.in_service, self.variant.pathology, is_site_model, reaches_five_years, lower_bound


def predict_survival_curves(group: PatientGroup, model_selector: ModelSelector) -> Iterator[GroupPredictions]:
    candidates = [
        CandidateCoxModel(variant, model, load_cox_model(model))
        for variant in VARIANTS
        if (model := model_selector.select_model(variant.name))
    ]
    if not candidates:
        yield GroupPredictions(FIVE_YEARS, group, model_selector.explain_missing_model(FIVE_YEARS.name))
        return
    ranked = sorted(
        ((index, stratum) for index, candidate in enumerate(candidates) for stratum in candidate.cox.baselines),
        key=lambda entry: candidates[entry[0]].get_rank(entry[1]),
        reverse=True,
    )
    simplest = min(candidates, key=lambda candidate: (candidate.variant.radiomics, candidate.variant.pathology))

    def choose_model(facts: Facts) -> tuple[int, FactValue | None] | str:
        if (facts.get("idh"), facts.get("codeletion_1p19q")) == ("wildtype", "codeleted"):
            return "1p/19q codeletion doesn't occur without an IDH mutation, so one of the two results is in doubt."
        for index, stratum in ranked:
            cox = candidates[index].cox
            if cox.get_stratum(facts) == stratum and not cox.design.scope.get_exclusion_reason(facts):
                return index, facts.get("idh")
        awaited = simplest.variant.pathology and "age" in facts and not {"grade", "idh"} <= facts.keys()
        return (
            simplest.cox.design.scope.get_exclusion_reason(facts) + " No pre-operative model is in service." * awaited
        )

    for chosen, subgroup in group.split_by(map(choose_model, group.patients)).items():
        if isinstance(chosen, str):
            yield GroupPredictions(FIVE_YEARS, subgroup, chosen)
        else:
            yield from _predict_curve(candidates[chosen[0]], subgroup)


def _predict_curve(candidate: CandidateCoxModel, group: PatientGroup) -> Iterator[GroupPredictions]:
    """For patients of one IDH status."""
    cox, elapsed, first_patient = candidate.cox, group.timeline.diagnosis, group.patients[0]
    survived, followed = elapsed.min_survived, cox.get_followed_months(first_patient)
    covered = cox.list_covered_months(first_patient, survived, CURVE_STEP_MONTHS)
    notes = [f"From {candidate.variant.title}. The model knows nothing of radiotherapy or chemotherapy."]
    notes += elapsed.conditioning_notes
    if covered and covered[-1] > followed:
        notes.append(f"Few patients of this IDH status were followed past {followed} months; the rest is extrapolated.")
    template = GroupPredictions(
        FIVE_YEARS,
        group,
        model=candidate.model.identity,
        inputs=(*cox.design.names, *filter(None, [cox.stratum])),
        get_missing_inputs=cox.design.get_missing_inputs,
        notes=tuple(notes),
        explain=lambda facts: explain_curve(cox, facts, survived, covered),
    )
    yield from predict_horizons(cox, template, TARGETS_BY_MONTH, covered)


def predict_horizons(
    cox: CoxModel, template: GroupPredictions, targets: Mapping[int, PredictionTarget], covered: Sequence[int]
) -> Iterator[GroupPredictions]:
    """Yield `template` for each month in `targets`, or an abstention if the month has passed or is not `covered`."""
    group, elapsed = template.group, template.group.timeline.diagnosis
    survived, months = elapsed.min_survived, [month for month in targets if month in covered]
    estimates = dict(zip(months, cox.predict_survival(group.patients, survived, months), strict=True))
    for month, target in targets.items():
        if elapsed.max_survived >= month:
            lived = "has" if survived >= month else "may have"
            yield GroupPredictions(target, group, f"The patient {lived} already lived that long.")
        elif month not in covered:
            yield GroupPredictions(target, group, "The model learnt from too few such patients over that time.")
        else:
            yield replace(template, target=target, estimates=estimates[month])
            template = replace(template, explain=lambda facts: {})  # the curve goes with the first that is given


def explain_curve(cox: CoxModel, facts: Facts, survived: int, months: Sequence[int]) -> dict[str, Any]:
    estimates = [[1, 1, 1], *cox.predict_survival([facts], survived, months)[:, 0].round(DIGITS).tolist()]
    curve = (
        CurvePoint(years=round(month / 12, DIGITS), value=value, low=low, high=high)
        for month, (value, low, high) in zip([survived, *months], estimates, strict=True)
    )
    return {"curve": tuple(curve), "hazard_ratios": cox.hazard_ratios}


@lru_cache(maxsize=2 * len(VARIANTS))
def load_cox_model(model: ModelVersion) -> CoxModel:
    return CoxModel.model_validate_json(model.read_file(COX_FILE))
