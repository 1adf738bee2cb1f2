"""Method B's tumour filter. In service, it takes over from the rule that picks cellular tissue."""

from gbm_cds.slide.inference.catalog import TUMOUR_FILTER
from gbm_cds.training.slide.trainer import SlideTarget, train_slides
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

TARGET = SlideTarget(
    name=TUMOUR_FILTER,
    intended_patients="Paraffin H&E sections of diffuse glioma.",
    requirement="an outline of all the tumour on each slide, and tissue outside it",
    label=None,
    limits=("Promoting it changes the patches that other slide models see, so train or score those again.",),
)


def train(request: TrainingRequest) -> TrainedModel:
    return train_slides(TARGET, request)
