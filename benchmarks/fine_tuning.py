"""Some steps of each of method B's fine-tuning recipes at its real size: `python -m benchmarks.fine_tuning STEPS`.

The patches are GBMatch's, at 20x. Their labels are arbitrary, so this shows cost and nothing of accuracy. A network
whose weights can't be downloaded starts from random ones.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import timm

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.progress import track_silently
from gbm_cds.slide.encoding.hub import get_encoder_directory
from gbm_cds.slide.selection import SlideRules
from gbm_cds.training.slide.fine_tuning import fine_tune_encoder
from tests.slide.simulated_slides import read_pixels
from tests.support.requirements import require_shared_data

RECIPES = (
    ("tumour_patches", "paper"),
    ("predicted_mgmt_methylated", "paper"),
    ("predicted_mgmt_methylated", "paper_resnet"),
)


def run_recipe(finding: str, name: str, steps: int) -> str:
    recipe = Site().load_rules("slides", SlideRules).get_recipe(finding, name)
    patching, side = recipe.patching, recipe.patching.patch_px
    cases = [
        SimpleNamespace(patches=read_pixels(path)[None, :side, :side], label=bool(index % 2))
        for index, path in enumerate(sorted(require_shared_data("slides/gbmatch/full").iterdir()))
    ]
    plan, weights = recipe.fine_tune.model_copy(update={"steps": steps}), "pretrained"
    with tempfile.TemporaryDirectory() as directory:
        try:
            get_encoder_directory(patching.encoder)
        except InvalidInputError:
            network = timm.create_model(patching.encoder.removeprefix("timm/"))
            timm.models._hub.save_for_hf(network, Path(directory), safe_serialization=True)
            patching, weights = patching.model_copy(update={"encoder": directory}), "random"
        started = time.process_time()
        (fitted,) = fine_tune_encoder(cases, patching, plan, 0, track_silently)
        seconds = (time.process_time() - started) / steps
    assert np.isfinite(fitted.score_case(cases[0]))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{recipe.patching.encoder}, {weights}, batches of {plan.batch}: {seconds:.0f} s a step, {peak_gb:.1f} GB"


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as worker:
        for finding, name in RECIPES:
            print(worker.submit(run_recipe, finding, name, int(sys.argv[1])).result(), flush=True)
