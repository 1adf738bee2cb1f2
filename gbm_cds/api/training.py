"""`train_model`: fits a model, scores it on held-out patients, and adds it to a site in shadow."""

import hashlib
import shutil
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import TypeAdapter, ValidationError

from gbm_cds.api.arguments import PathArgument, require_existing_path, resolve_table_path
from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.progress import ProgressTracker, track_silently
from gbm_cds.domain.validation import describe_validation_error
from gbm_cds.models.card import DataSource, ModelCard
from gbm_cds.models.registry import ModelVersion
from gbm_cds.scheduler.cluster import open_parallel_map
from gbm_cds.spreadsheets.mapping import resolve_table
from gbm_cds.spreadsheets.table import Spreadsheet
from gbm_cds.training import trainers
from gbm_cds.training.datasets.cohort_sources import prepare_cohort, require_table_path

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TrainingResult:
    model: ModelVersion
    left_out: Mapping[str, int]  # patients, by reason

    @property
    def card(self) -> ModelCard:
        return self.model.card


def train_model(
    name: str,
    table: PathArgument | pd.DataFrame | None = None,
    *,
    site: PathArgument,
    source: Literal["table", "store", "idc"] = "table",
    recipe: str = "default",
    steps: int | None = None,
    seed: int = 0,
    credit: PathArgument | None = None,
    cluster: str | None = None,
    idc_endpoint: str | None = None,
    track: ProgressTracker = track_silently,
) -> TrainingResult:
    """Train the model `name` on `table`, or on the site's own patients with `source="store"`.

    `site` is created if it is absent. `credit` is a JSON list of data sets for the card. The same call resumes an
    interrupted one.
    """
    sources = _read_data_sources(require_existing_path(credit)) if credit else ()
    with (
        nullcontext() if table is None else resolve_table_path(table) as table_path,
        open_parallel_map(cluster) as parallel_map,
    ):
        table_path, opened_site = require_table_path(table_path, source), Site.create(Path(site))
        checkpoint_root = Path(site).absolute() / "checkpoints"
        initial_request = trainers.TrainingRequest(
            table_path, opened_site, checkpoint_root, sources, recipe, steps, seed, track, parallel_map
        )
        with prepare_cohort(name, initial_request, source, idc_endpoint) as request:
            checkpoints = checkpoint_root / _compute_run_key(name, request)
            checkpoints.mkdir(parents=True, exist_ok=True)
            trained = trainers.train(name, replace(request, checkpoints=checkpoints))
    model = opened_site.models.add_model(trained.card, trained.files)
    shutil.rmtree(checkpoints)
    return TrainingResult(model, trained.left_out or {})


def _read_data_sources(path: Path) -> tuple[DataSource, ...]:
    try:
        return TypeAdapter(tuple[DataSource, ...]).validate_json(path.read_bytes())
    except ValidationError as error:
        raise InvalidInputError(f"In {path}, {describe_validation_error(error)}") from error


def _compute_run_key(name: str, request: trainers.TrainingRequest) -> str:
    if isinstance(table := request.table, Spreadsheet):
        run_hash = hashlib.sha256(repr((table.names, table.lines)).encode())
    else:
        paths = dict.fromkeys([table, resolve_table(table)[0]])  # a mapping file, and its table
        run_hash = hashlib.sha256(b"".join(path.read_bytes() for path in paths))
    run_hash.update(repr((name, request.recipe, request.steps, request.seed)).encode())
    return run_hash.hexdigest()[:16]
