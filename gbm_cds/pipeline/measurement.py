"""The measurement step: compute a measurement and a directory of masks from images and models."""

import hashlib
from pathlib import Path

from gbm_cds.domain.analysis import Task
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.mri import MriMeasurement, MriTask
from gbm_cds.domain.progress import ProgressTracker, track_silently
from gbm_cds.domain.slide import SlideMeasurement
from gbm_cds.models.registry import ModelRegistry, ModelVersion
from gbm_cds.slide.inference.catalog import list_slide_models

# Raise it with any change to the code that alters a measurement, so that stored ones aren't taken for new.
ALGORITHM_VERSION = 1
FEATURES_DIRECTORY = "features"  # beside the measurements, since every later model shares it


def compute_measurement_key(task: Task, registry: ModelRegistry) -> str:
    models = [select_segmenter_model(registry)] if isinstance(task, MriTask) else list_slide_models(registry, True)
    parts = [str(ALGORITHM_VERSION), task.model_dump_json(), *(model.identity.model_dump_json() for model in models)]
    return f"{task.kind}-{hashlib.sha256('|'.join(parts).encode()).hexdigest()[:20]}"


def measure_task(
    task: Task, registry: ModelRegistry, output_directory: Path, track: ProgressTracker = track_silently
) -> MriMeasurement | SlideMeasurement:
    """Imports its libraries when called, since the daemon's listeners share this module but not torch."""
    output_directory.mkdir(parents=True, exist_ok=True)
    if isinstance(task, MriTask):
        from gbm_cds.mri.measure import measure_mri

        return measure_mri(task, select_segmenter_model(registry), output_directory)
    from gbm_cds.slide.inference.measurement import measure_slides

    return measure_slides(task, registry, output_directory, track, output_directory.parent / FEATURES_DIRECTORY)


def select_segmenter_model(registry: ModelRegistry) -> ModelVersion:
    if not (model := registry.select_model("tumour_volume")):
        raise InvalidInputError("No tumour_volume model is in service; see `gbm-cds models`.")
    return model
