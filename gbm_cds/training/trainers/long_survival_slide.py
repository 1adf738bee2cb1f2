"""Long against short survival in IDH-wildtype glioblastoma, from H&E: method A."""

from collections.abc import Mapping
from functools import partial

from gbm_cds.config.site import Site
from gbm_cds.domain.facts import FactValue
from gbm_cds.prognosis.eligibility import EligibilityRules, add_implied_diagnosis
from gbm_cds.prognosis.long_survival import INTERPRETATION_NOTE, LONG_SURVIVAL_TARGET, is_long_survival
from gbm_cds.slide.inference.catalog import SURVIVAL
from gbm_cds.training.slide.trainer import SlideTarget, train_slides
from gbm_cds.training.trainers import TrainedModel, TrainingRequest


def get_label(eligibility: EligibilityRules, facts: Mapping[str, FactValue]) -> bool | None:
    if (
        "survival_days" not in facts
        or eligibility.assign_populations([add_implied_diagnosis(facts)])[0].model != LONG_SURVIVAL_TARGET.name
    ):
        return None
    return is_long_survival(float(facts["survival_days"]), facts.get("dead") == "yes")


def build_target(site: Site) -> SlideTarget:
    return SlideTarget(
        name=SURVIVAL,
        intended_patients="Adults with IDH-wildtype glioblastoma, at first operation; a paraffin H&E section.",
        requirement="survival_days, dead, and the idh and grade of a glioblastoma",
        label=partial(get_label, site.load_rules("eligibility", EligibilityRules)),
        kind="attention",
        subgroups={
            "within grade 4": lambda facts: facts.get("grade") == 4,
            "in women": lambda facts: facts.get("sex") == "female",
            "in men": lambda facts: facts.get("sex") == "male",
        },
        limits=(
            INTERPRETATION_NOTE,
            "Attention learnt on a few regions a patient says little about where to look on a slide.",
        ),
    )


def train(request: TrainingRequest) -> TrainedModel:
    return train_slides(build_target(request.site), request)
