"""MGMT promoter methylation in IDH-wildtype tumours, from H&E: method B."""

from collections.abc import Mapping

from gbm_cds.domain.facts import FactValue
from gbm_cds.slide.inference.catalog import MGMT
from gbm_cds.training.slide.trainer import SlideTarget, train_slides
from gbm_cds.training.trainers import TrainedModel, TrainingRequest


def get_label(facts: Mapping[str, FactValue]) -> bool | None:
    """Nearly every IDH-mutant glioma is methylated, so with them a model would only learn IDH."""
    if facts.get("idh") != "wildtype" or facts.get("mgmt") not in ("methylated", "unmethylated"):
        return None
    return facts["mgmt"] == "methylated"


TARGET = SlideTarget(
    name=MGMT,
    intended_patients="Adults with an IDH-wildtype diffuse glioma, at first operation; a paraffin H&E section.",
    requirement="an mgmt result and an idh of wildtype",
    label=get_label,
    subgroups={"within grade 4": lambda facts: facts.get("grade") == 4},
    limits=("A prediction from morphology. It never stands in for the laboratory's assay.",),
)


def train(request: TrainingRequest) -> TrainedModel:
    return train_slides(TARGET, request)
