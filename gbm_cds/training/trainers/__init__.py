"""One module for each model, named after it, with `train(request) -> TrainedModel`."""

import importlib
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.progress import MapFunction, ProgressTracker, track_silently
from gbm_cds.models.card import DataSource, ModelCard
from gbm_cds.spreadsheets.table import TableSource
from gbm_cds.training.evaluation.held_out import HeldOutPredictions


@dataclass(frozen=True)
class TrainingRequest:
    table: TableSource
    site: Site
    checkpoints: Path  # a directory that outlives an interrupted run
    sources: tuple[DataSource, ...]
    recipe: str = "default"
    steps: int | None = None
    seed: int = 0
    track: ProgressTracker = track_silently
    spread: MapFunction = map  # runs a function of a module on each item, here or on a cluster


@dataclass(frozen=True)
class TrainedModel:
    card: ModelCard
    files: Mapping[str, bytes]
    held_out: HeldOutPredictions | None = None
    left_out: Mapping[str, int] | None = None  # patients, by reason


def train(name: str, request: TrainingRequest) -> TrainedModel:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    if name not in names:
        raise InvalidInputError(f"There is no model named {name!r} to train; choose one of {', '.join(names)}.")
    trained: TrainedModel = importlib.import_module(f"{__name__}.{name}").train(request)
    return trained
