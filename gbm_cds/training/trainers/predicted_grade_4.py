"""Grade 4 against grades 2 and 3, from H&E."""

from gbm_cds.slide.inference.catalog import GRADE
from gbm_cds.training.slide.trainer import SlideTarget, train_slides
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

TARGET = SlideTarget(
    name=GRADE,
    intended_patients="Adults with a diffuse glioma, at first operation; a paraffin H&E section.",
    requirement="a grade of 2 to 4",
    label=lambda facts: facts["grade"] == 4 if facts.get("grade") in (2, 3, 4) else None,
    subgroups={"among IDH-wildtype": lambda facts: facts.get("idh") == "wildtype"},
    limits=("It foretells the grade in its training table. A tumour that is grade 4 only by its genes may score low.",),
)


def train(request: TrainingRequest) -> TrainedModel:
    return train_slides(TARGET, request)
