"""Execute a study's plan with a caller-supplied measurement function."""

from collections.abc import Callable, Sequence

from gbm_cds.domain.analysis import Analysis, MeasuredMri, MeasuredSlides, Task
from gbm_cds.domain.images import SLIDE_CLASS, Instance, Study
from gbm_cds.domain.mri import MriMeasurement, MriTask
from gbm_cds.domain.slide import SlideMeasurement
from gbm_cds.models.registry import ModelRegistry
from gbm_cds.pipeline.measurement import compute_measurement_key
from gbm_cds.pipeline.planning import StudyPlan

MeasureFunction = Callable[[Task, str], str]  # from a task and its key to its measurement's JSON


def build_analysis(
    study: Study, instances: Sequence[Instance], plan: StudyPlan, registry: ModelRegistry, measure: MeasureFunction
) -> Analysis:
    """`study` stands in only if there is no image to take the patient from."""
    mri = slides = None
    for task in plan.tasks:
        key = compute_measurement_key(task, registry)
        if isinstance(task, MriTask):
            mri = MeasuredMri(key=key, task=task, measurement=MriMeasurement.model_validate_json(measure(task, key)))
        else:
            slides = MeasuredSlides(
                key=key, task=task, measurement=SlideMeasurement.model_validate_json(measure(task, key))
            )
    images = [item for item in instances if item.acquisition or item.sop_class == SLIDE_CLASS]
    sample = min(images, key=lambda item: (item.series_number, item.uid), default=None)
    return Analysis(
        study=sample.study if sample else study,
        mri=mri,
        slides=slides,
        declined=plan.declined,
        sample_path=sample.path if sample else "",
    )
