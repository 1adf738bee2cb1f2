"""Training batches of the two networks, varied as scanners, protocols and treatments vary."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gbm_cds.domain.sequences import SEQUENCES, SequenceName
from gbm_cds.mri.preprocessing.channels import FLAIR, T1C, assemble_channels
from gbm_cds.training.mri import lesion_simulation
from gbm_cds.training.mri.crops import CropBatch, CropSampler
from gbm_cds.training.mri.monai_imports import GaussianSmooth, GibbsNoise
from gbm_cds.training.mri.random_source import RandomSource, blur_volume

# No data set has enough real skulls on a T2.
BRAIN_SEQUENCES: tuple[SequenceName, ...] = ("t1", "t1c", "flair")
DROPOUT = (0.12, 0.05, 0.2, 0.15)  # by sequence
SINGLE_SEQUENCE_PROBABILITY = 0.15
SLICE_SPACING_RANGE_MM = (3.0, 7.5)
AIR_SIGNAL = 0.02


@dataclass(frozen=True)
class LabelledBatch:
    inputs: Tensor
    targets: Tensor
    known: Tensor  # 0 where a target is not labelled; it broadcasts to the shape of `targets`


def draw_tumour_batch(sampler: CropSampler, source: RandomSource, count: int) -> LabelledBatch:
    batch = sampler.sample_crops(source, count, tumour_probability=0.7, skull_probability=0.65)
    if rows := source.draw_rows(count, 0.12):
        donors = sampler.sample_crops(source, len(batch[rows]), 1, zoom_range=(1.3, 3.5), max_degrees=60)
        lesion_simulation.transplant_tumours(batch[rows], donors, source)
    _drop_sequences(batch, source)
    if rows := source.draw_rows(count, 0.06):
        lesion_simulation.remove_enhancement(batch[rows])
    if rows := source.draw_rows(count, 0.35):
        _vary_lesion_contrast(batch[rows], source)
    if rows := source.draw_rows(count, 0.3):
        lesion_simulation.simulate_resection(batch[rows], source)
    if rows := source.draw_rows(count, 0.25):
        lesion_simulation.simulate_nodules(batch[rows], source)
    _vary_acquisition(batch, source)
    acquired = (batch.images > AIR_SIGNAL) & (batch.present > 0)
    gains = source.draw_uniform(count, -0.3, 0.3, len(SEQUENCES)).exp() / batch.spreads
    standardised = (batch.images - 1) * gains + source.draw_uniform(count, -0.2, 0.2, len(SEQUENCES))
    _add_noise(standardised, source, 0.25)
    # The brain network's mask may cut the cortex, or let in dura, skull and scalp.
    margin_mm = source.draw_uniform(count, -0.5, 2.5) + source.draw_flags(count, 0.2) * source.draw_uniform(count, 0, 6)
    brain = batch.depth_mm + margin_mm * (1 + 0.6 * source.draw_field(count, 30)) > 0
    return _label_batch(assemble_channels(standardised, acquired, brain), batch, brain)


def draw_published_batch(sampler: CropSampler, source: RandomSource, count: int) -> LabelledBatch:
    """Apply method C's own augmentation: intensity within 0.2, rotation within 15 degrees, and flips."""
    batch = sampler.sample_crops(source, count, 0, zoom_range=(1, 1), max_degrees=15, max_warp_mm=0)
    standardised = (batch.images - 1) / batch.spreads + source.draw_uniform(count, -0.2, 0.2, len(SEQUENCES))
    brain = batch.depth_mm > 0
    return _label_batch(assemble_channels(standardised, batch.present > 0, brain), batch, brain)


def draw_brain_batch(sampler: CropSampler, source: RandomSource, count: int) -> LabelledBatch:
    """Draw one sequence of each crop. The brain network takes any one, and the service averages its outputs."""
    batch = sampler.sample_crops(source, count, 0.3, zoom_range=(0.8, 1.25), skull_probability=0.8, max_degrees=25)
    if rows := source.draw_rows(count, 0.5):
        lesion_simulation.simulate_resection(batch[rows], source)
    if rows := source.draw_rows(count, 0.45):
        lesion_simulation.simulate_cyst(batch[rows], source)
    if rows := source.draw_rows(count, 0.6):  # fat suppression and surface coils change the scalp's signal
        gains = source.draw_uniform(len(batch[rows]), -1.1, 0.5, len(SEQUENCES)).exp()
        batch.images[rows] *= 1 + (gains - 1) * (-batch.depth_mm[rows] / 6).clamp(0, 1)
    _vary_acquisition(batch, source)
    eligible = batch.present * source.upload_parameters([[name in BRAIN_SEQUENCES for name in SEQUENCES]])
    chosen = (eligible * source.draw_uniform(count, 0.01, 1, len(SEQUENCES))).argmax(dim=1, keepdim=True)
    images = batch.images.take_along_dim(chosen, dim=1) * source.draw_uniform(count, -0.5, 0.3).exp()
    images = images.lerp(blur_volume(images), source.draw_uniform(count, 0, 0.5))  # the service averages voxels
    _add_noise(images, source, 0.08)
    brain = source.soften_edge(batch.depth_mm)
    return LabelledBatch(images.abs().clamp(max=4), brain, torch.ones_like(brain))


def _label_batch(inputs: Tensor, batch: CropBatch, brain: Tensor) -> LabelledBatch:
    known = torch.ones_like(batch.targets)
    known[:, : lesion_simulation.CORE] *= batch.present[:, FLAIR:]
    known[:, lesion_simulation.CORE :] -= batch.unlabelled
    known[:, lesion_simulation.CORE : lesion_simulation.CAVITY] *= batch.present[:, T1C : T1C + 1]
    return LabelledBatch(inputs, batch.targets * brain, known)


def _drop_sequences(batch: CropBatch, source: RandomSource) -> None:
    """Mark sequences as missing at random, leaving the FLAIR or the T1 with contrast."""
    count = len(batch)
    retained = source.rng.random((count, len(SEQUENCES))) >= DROPOUT
    single = source.rng.random(count) < SINGLE_SEQUENCE_PROBABILITY
    retained[single] = np.eye(len(SEQUENCES), dtype=bool)[source.rng.choice([T1C, T1C, FLAIR], int(single.sum()))]
    batch.present.mul_(source.upload_parameters(retained))
    batch.present[:, FLAIR] = torch.maximum(batch.present[:, FLAIR], 1 - batch.present[:, T1C])


def _vary_lesion_contrast(batch: CropBatch, source: RandomSource) -> None:
    """Make lesions fainter or brighter, since faint oedema and faint enhancement are what a network misses."""
    gains = source.draw_uniform(len(batch), -0.45, 0.2, len(SEQUENCES))
    batch.images.add_((batch.images - 1) * gains * blur_volume(batch.targets[:, :1])).clamp_(min=0)


def _vary_acquisition(batch: CropBatch, source: RandomSource) -> None:
    count, images = len(batch), batch.images
    if rows := source.draw_rows(count, 0.4):  # the service sees sharper images than a twice-interpolated crop
        images[rows] += source.draw_uniform(len(images[rows]), 0, 1) * (images[rows] - blur_volume(images[rows]))
    if source.rng.random() < 0.02 * count:
        artefact = GibbsNoise(source.rng.uniform(0.3, 0.7)) if source.rng.random() < 0.5 else GaussianSmooth(0.7)
        index = int(source.rng.integers(count))
        images[index] = torch.as_tensor(artefact(images[index])).as_subclass(Tensor) * (images[index] > 0)
    if rows := source.draw_rows(count, 0.15):  # the head movement that is left after registration
        channel = images[rows, int(source.rng.integers(FLAIR))]
        channel.lerp_(channel.roll(int(source.rng.choice((-1, 1))), int(source.rng.integers(1, 4))), 0.7)
    if rows := source.draw_rows(count, 0.45):
        _simulate_thick_slices(images[rows], source)
    bias = source.draw_uniform(count, 0, 0.09) * source.draw_field(count, 120, len(SEQUENCES))
    images.clamp_(min=0).pow_(source.draw_uniform(count, -0.25, 0.25, len(SEQUENCES)).exp()).mul_(bias.exp())


def _simulate_thick_slices(images: Tensor, source: RandomSource) -> None:
    """Average `images` into slices along one axis and interpolate back, as one matrix for each sequence."""
    rng, shape = source.rng, (len(images), len(SEQUENCES), 1, 1)
    spacing = np.broadcast_to(rng.uniform(*SLICE_SPACING_RANGE_MM, (len(images), 1, 1, 1)) / source.spacing_mm, shape)
    shared_phase = rng.random((len(images), 1, 1, 1))
    phase = np.where(rng.random(shared_phase.shape) < 0.6, shared_phase, rng.random(shape))
    thin = source.upload_array(rng.random(shape) < np.reshape((0.15, 0.3, 0.05, 0.1), (-1, 1, 1)))
    width, step = source.upload_array(spacing * rng.uniform(0.75, 1, shared_phase.shape)), source.upload_array(spacing)
    indices = torch.arange(source.side, device=source.device)
    distances = (indices - (indices[:, None] - source.upload_array(phase)) * step).abs()  # [slice, voxel]
    averaging = (width / 2 + 0.5 - distances).clamp(0, 1)
    matrices = (1 - distances / step).clamp(min=0).mT @ (averaging / averaging.sum(-1, keepdim=True).clamp(min=1e-3))
    matrices = matrices / matrices.sum(-1, keepdim=True).clamp(min=1e-3)
    matrices = torch.lerp(matrices, torch.eye(source.side, device=source.device), thin)
    view = images.movedim(int(rng.choice((2, 3, 4), p=(0.76, 0.12, 0.12))), 2)
    view.copy_((matrices @ view.flatten(3)).view(view.shape))


def _add_noise(images: Tensor, source: RandomSource, max_deviation: float) -> None:
    if rows := source.draw_rows(len(images), 0.35):
        noisy = images[rows]
        noisy += source.draw_uniform(len(noisy), 0, max_deviation, noisy.shape[1]) * source.draw_noise(*noisy.shape)
