"""1p/19q codeletion in IDH-mutant tumours, from H&E."""

from collections.abc import Mapping

from gbm_cds.domain.facts import FactValue
from gbm_cds.slide.inference.catalog import CODELETION
from gbm_cds.training.slide.trainer import SlideTarget, train_slides
from gbm_cds.training.trainers import TrainedModel, TrainingRequest


def get_label(facts: Mapping[str, FactValue]) -> bool | None:
    """Codeletion occurs only with an IDH mutation, so with IDH-wildtype patients a model would mostly learn IDH."""
    if facts.get("idh") != "mutant" or "codeletion_1p19q" not in facts:
        return None
    return facts["codeletion_1p19q"] == "codeleted"


TARGET = SlideTarget(
    name=CODELETION,
    intended_patients="Adults with an IDH-mutant diffuse glioma, at first operation; a paraffin H&E section.",
    requirement="a codeletion_1p19q result and an idh of mutant",
    label=get_label,
    subgroups={"within grades 2 and 3": lambda facts: facts.get("grade") in (2, 3)},
    limits=("A prediction from morphology. It never stands in for the laboratory's assay.",),
)


def train(request: TrainingRequest) -> TrainedModel:
    return train_slides(TARGET, request)
