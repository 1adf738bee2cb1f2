"""Fitting the segmenter's two networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zlib import crc32

import torch

from gbm_cds.domain.progress import ProgressTracker
from gbm_cds.mri.preprocessing import brain_extraction
from gbm_cds.mri.preprocessing.channels import INPUTS, OUTPUTS
from gbm_cds.mri.segmentation.segmenter import Segmenter, SegmenterSettings
from gbm_cds.mri.segmentation.u2net import U2Net, U2NetArchitecture
from gbm_cds.training.mri.augmentation import (
    BRAIN_SEQUENCES,
    LabelledBatch,
    draw_brain_batch,
    draw_published_batch,
    draw_tumour_batch,
)
from gbm_cds.training.mri.crops import CropSampler
from gbm_cds.training.mri.random_source import RandomSource
from gbm_cds.training.mri.training_loop import TrainingSchedule, fit_network, select_device
from gbm_cds.training.mri.training_volumes import TrainingVolume

# Most voxels are background, and a network that starts by saying so learns sooner.
INITIAL_LOGIT = -3.0
EDGE_GAIN = 3.0  # chosen on BraTS patients that the network is trained on


@dataclass(frozen=True)
class NetworkRecipe:
    """`pretraining` starts from random weights. Without it, `fine_tuning` starts from the shipped network."""

    architecture: U2NetArchitecture
    spacing_mm: float
    draw_batch: Callable[[CropSampler, RandomSource, int], LabelledBatch]
    pretraining: TrainingSchedule | None
    fine_tuning: TrainingSchedule


BRAIN_RECIPE = NetworkRecipe(
    U2NetArchitecture(1, 1, (16, 32, 32, 48), (0, 1, 1, 0)),
    brain_extraction.SPACING_MM,
    draw_brain_batch,
    TrainingSchedule(1600, 3, 40),
    TrainingSchedule(150, 3, 40, 2e-3),
)
TUMOUR_RECIPE = NetworkRecipe(
    U2NetArchitecture(len(INPUTS), len(OUTPUTS), (8, 24, 48, 64, 64), (0, 1, 1, 0, 0)),
    2.0,
    draw_tumour_batch,
    TrainingSchedule(13200, 4, 48),
    TrainingSchedule(1400, 4, 48, 2.5e-3),
)
# The brain's recipe and the tumour's, by name.
RECIPES = {
    "default": (replace(BRAIN_RECIPE, pretraining=None), replace(TUMOUR_RECIPE, pretraining=None)),
    "scratch": (BRAIN_RECIPE, TUMOUR_RECIPE),
    # 64 voxels of a 2 mm grid span the paper's crop of 128 mm.
    "paper": (
        BRAIN_RECIPE,
        NetworkRecipe(
            U2NetArchitecture(len(INPUTS), len(OUTPUTS), (12, 24, 48, 96, 192), (3, 2, 1, 1, 0), "instance"),
            2.0,
            draw_published_batch,
            TrainingSchedule(9000, 1, 64, 1.0, "adadelta"),
            TrainingSchedule(1000, 1, 64, 1.0, "adadelta"),
        ),
    ),
}


def build_segmenter(brain: U2Net, tumour: U2Net, tumour_recipe: NetworkRecipe) -> Segmenter:
    settings = SegmenterSettings(
        brain=brain.architecture,
        tumour=tumour.architecture,
        brain_sequences=BRAIN_SEQUENCES,
        spacing_mm=tumour_recipe.spacing_mm,
        reference_sequences=("flair", "t1c"),
        edge_gain=EDGE_GAIN,
    )
    return Segmenter(brain, tumour, settings)


@dataclass(frozen=True)
class SegmenterTrainingRun:
    checkpoints: Path
    track: ProgressTracker
    seed: int
    steps: int | None = None  # replaces the length of every schedule

    def pretrain_network(self, name: str, recipe: NetworkRecipe, volumes: Sequence[TrainingVolume]) -> U2Net:
        assert recipe.pretraining
        torch.manual_seed(self.seed)
        network = _create_network(recipe.architecture)
        return self._fit_network(name, network, recipe, recipe.pretraining, volumes) if volumes else network

    def fine_tune_network(
        self, name: str, network: U2Net, recipe: NetworkRecipe, volumes: Sequence[TrainingVolume]
    ) -> U2Net:
        """Train a copy of `network`."""
        return self._fit_network(name, _copy_network(network, recipe.architecture), recipe, recipe.fine_tuning, volumes)

    def _fit_network(
        self,
        name: str,
        network: U2Net,
        recipe: NetworkRecipe,
        schedule: TrainingSchedule,
        volumes: Sequence[TrainingVolume],
    ) -> U2Net:
        sampler = CropSampler(volumes, select_device())

        def draw_batch(step: int) -> LabelledBatch:
            seed = (self.seed, crc32(name.encode()), step)
            source = RandomSource(seed, sampler.device, schedule.crop_voxels, recipe.spacing_mm)
            return recipe.draw_batch(sampler, source, schedule.batch_size)

        schedule = replace(schedule, steps=self.steps or schedule.steps)
        return fit_network(network, schedule, draw_batch, self.checkpoints / f"{name}.safetensors", self.track)


def _create_network(architecture: U2NetArchitecture) -> U2Net:
    network = U2Net(architecture)
    assert network.head.bias is not None
    torch.nn.init.constant_(network.head.bias, INITIAL_LOGIT)
    return network


def _copy_network(network: U2Net, architecture: U2NetArchitecture) -> U2Net:
    """Copy `network` into `architecture`, whose further inputs and outputs start with weights of 0."""
    copy = _create_network(architecture)
    for source, target in zip(network.state_dict().values(), copy.state_dict().values(), strict=True):
        if target.ndim > 1:
            target.zero_()
        target[tuple(slice(size) for size in source.shape)] = source
    return copy
