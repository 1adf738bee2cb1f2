"""IDH mutation, from H&E."""

from gbm_cds.slide.inference.catalog import IDH
from gbm_cds.training.slide.trainer import SlideTarget, train_slides
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

TARGET = SlideTarget(
    name=IDH,
    intended_patients="Adults with a diffuse glioma, at first operation; a paraffin H&E section.",
    requirement="an idh column",
    label=lambda facts: facts["idh"] == "mutant" if "idh" in facts else None,
    subgroups={
        "within grades 2 and 3": lambda facts: facts.get("grade") in (2, 3),
        "within grade 4": lambda facts: facts.get("grade") == 4,
    },
    limits=("IDH follows grade, so much of what it sees is grade: read its figures within each grade.",),
)


def train(request: TrainingRequest) -> TrainedModel:
    return train_slides(TARGET, request)
