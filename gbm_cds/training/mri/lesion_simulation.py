"""What surgery and radiotherapy leave, and small lesions, drawn into crops of untreated heads.

The labels follow the BraTS 2024 post-treatment convention: gliosis and radiation change are FLAIR abnormality, while
blood, dura and a thin enhancing cavity wall are not tumour. Signals are for T1, T1 with contrast, T2 and FLAIR,
relative to the brain's median.
"""

import numpy as np
import torch
from torch import Tensor

from gbm_cds.mri.preprocessing.channels import FLAIR, OUTPUTS, T1, T1C, T2
from gbm_cds.training.mri.crops import CropBatch
from gbm_cds.training.mri.random_source import RandomSource, blur_volume, compute_norm

WHOLE, CORE, ENHANCING, CAVITY = range(len(OUTPUTS))
# Each with its probability and its lowest and highest signals. T2 is relative to cerebrospinal fluid here.
CAVITY_CONTENTS = {
    "fluid": (0.5, (0.2, 0.2, 0.85, 0.08), (0.55, 0.55, 1.15, 0.5)),
    "protein": (0.34, (0.35, 0.35, 0.85, 0.5), (0.85, 0.85, 1.15, 2.0)),
    "blood": (0.16, (0.9, 0.9, 0.3, 0.8), (1.7, 1.7, 1.1, 2.2)),
}
MIN_TUMOUR_WALL_MM = 2.5
NODULE_COUNT = 2


def simulate_resection(batch: CropBatch, source: RandomSource) -> None:
    """Cut a cavity at each crop's anchor, with gliosis, an enhancing wall, blood and a craniotomy around it."""
    count = len(batch)
    along_mm = (batch.offsets_mm * batch.outward).sum(dim=1, keepdim=True)
    across_mm = compute_norm(batch.offsets_mm - along_mm.clamp(min=0) * batch.outward)
    cavity_mm = _draw_cavity_distance(batch, source, across_mm)
    brain, texture = source.soften_edge(batch.depth_mm), source.draw_field(count, 4)

    reach_mm = source.draw_uniform(count, -1, 4.5).square() * (1 + 0.5 * source.draw_field(count, 18)) - 1
    _paint_oedema(batch, source, cavity_mm + reach_mm + 0.7 * texture, texture)

    wall_mm = source.draw_uniform(count, 0, 1.6) * source.draw_flags(count, 0.7) * (1 + 0.3 * texture)
    nodular = (source.draw_field(count, 16) + source.draw_uniform(count, -1.2, 1.2)).clamp(0, 2)
    wall_mm = wall_mm + nodular * source.draw_uniform(count, 2, 6) * source.draw_flags(count, 0.5)
    wall = source.soften_edge(cavity_mm + wall_mm) * brain * wall_mm.clamp(0, 1)
    _paint_signal(batch, wall, _draw_enhancing_signal(batch, source, texture))
    _paint_labels(batch, wall * source.soften_edge(wall_mm - MIN_TUMOUR_WALL_MM), ENHANCING)

    cavity = source.soften_edge(cavity_mm) * brain
    _paint_signal(
        batch, cavity, _draw_cavity_signal(batch, source) * (1 + source.draw_uniform(count, 0, 0.1) * texture)
    )
    debris = source.draw_field(count, 10) + source.draw_uniform(count, -1.5, 0.5) + (1 - cavity_mm / 3).clamp(0, 1)
    debris = source.soften_edge(3 * debris) * cavity * source.draw_flags(count, 0.4)
    _paint_signal(batch, debris, _draw_blood_signal(source, count) * (1 + 0.1 * texture))
    batch.targets.mul_(1 - cavity)
    batch.targets[:, CAVITY:].add_(cavity)
    batch.unlabelled.mul_(1 - cavity)
    _paint_craniotomy(batch, source, across_mm, texture)


def simulate_nodules(batch: CropBatch, source: RandomSource) -> None:
    """Add solid or ring-enhancing nodules, with or without oedema, where the T1 with contrast is present."""
    count = len(batch)
    texture, lobes = source.draw_field(count, 3.5), source.draw_field(count, 9)
    for index in range(NODULE_COUNT):
        # The argmax of noise draws one voxel that is well inside the brain, with no transfer to the host.
        allowed = (batch.depth_mm > 4) & (batch.targets[:, CORE:].sum(dim=1, keepdim=True) == 0)
        chosen = (source.draw_noise(*allowed.shape) + 100 * allowed).flatten(2).argmax(dim=2, keepdim=True)
        centre_mm = batch.offsets_mm.flatten(2).gather(2, chosen.expand(-1, 3, -1))[..., None, None]
        radius_mm = source.draw_uniform(count, np.log(3), np.log(8 if index else 18)).exp()
        distance_mm = radius_mm - compute_norm(
            (batch.offsets_mm - centre_mm) * source.draw_uniform(count, 0.75, 1.3, 3)
        )
        distance_mm = distance_mm + radius_mm * source.draw_uniform(count, 0, 0.2) * lobes
        enabled = batch.present[:, T1C : T1C + 1] * source.draw_flags(count, 0.5 if index else 1)
        distance_mm = torch.minimum(distance_mm, batch.depth_mm) - 1000 * (1 - enabled)
        halo_mm = (radius_mm * source.draw_uniform(count, -0.5, 1)).clamp(min=0) * (1 + 0.3 * lobes)
        _paint_oedema(batch, source, distance_mm + halo_mm - 1, texture)
        nodule = source.soften_edge(distance_mm)
        _paint_signal(batch, nodule, _draw_enhancing_signal(batch, source, texture))
        _paint_labels(batch, nodule, ENHANCING)
        wall_mm = source.draw_uniform(count, 2, 6) * (1 + 0.25 * texture) + 50 * source.draw_flags(count, 0.3) * index
        necrosis = source.soften_edge(distance_mm - wall_mm.clamp(min=1.5))
        signal = source.draw_uniform(count, (0.45, 0.45, 1.5, 0.9), (0.85, 0.95, 2.4, 1.8))
        _paint_signal(batch, necrosis, signal * (1 + 0.06 * texture))
        batch.targets[:, ENHANCING : ENHANCING + 1].mul_(1 - necrosis)


def simulate_cyst(batch: CropBatch, source: RandomSource) -> None:
    """Add a dark cyst in a bright rim, which near the surface looks like the skull under the scalp."""
    count, brain = len(batch), source.soften_edge(batch.depth_mm)
    radius_mm = source.draw_uniform(count, 16, 34)
    distance_mm = radius_mm - compute_norm(batch.offsets_mm * source.draw_uniform(count, 0.8, 1.25, 3))
    _paint_signal(batch, source.soften_edge(distance_mm) * brain, source.draw_uniform(count, 1, 2.1, 4))
    cyst = source.soften_edge(distance_mm - source.draw_uniform(count, 2, 10)) * brain
    _paint_signal(batch, cyst, source.draw_uniform(count, -0.15, 0.4).clamp(min=0))


def transplant_tumours(batch: CropBatch, donors: CropBatch, source: RandomSource) -> None:
    """Blend the tumours of `donors` into `batch`: real lesions in new locations, and smaller than any in the data."""
    free = source.soften_edge(batch.depth_mm - 1) * (1 - batch.targets[:, :1])
    weight = (2 * blur_volume(donors.targets[:, :1])).clamp(max=1) * free * (donors.depth_mm > 1)
    batch.images.lerp_(1 + (donors.images - 1) * (batch.spreads / donors.spreads).sqrt(), weight).clamp_(min=0)
    batch.targets.add_(donors.targets * free).clamp_(max=1)
    batch.unlabelled.add_(donors.unlabelled * free).clamp_(max=1)
    batch.present.mul_(donors.present)


def remove_enhancement(batch: CropBatch) -> None:
    """Give each tumour its T1 signal after contrast too, as if it did not enhance."""
    both = batch.present[:, T1 : T1 + 1] * batch.present[:, T1C : T1C + 1]
    weight = (3 * blur_volume(batch.targets[:, :1])).clamp(max=1) * both
    batch.images[:, T1C : T1C + 1].lerp_(batch.images[:, T1 : T1 + 1], weight)
    batch.targets[:, ENHANCING : ENHANCING + 1].mul_(1 - both)


def _draw_cavity_distance(batch: CropBatch, source: RandomSource, across_mm: Tensor) -> Tensor:
    """Return the signed distance into an ellipsoid, joined with the tumour's core and a tract to the surface."""
    count = len(batch)
    radius_mm, roughness = source.draw_uniform(count, 5, 24), source.draw_field(count, 14)
    ellipsoid_mm = radius_mm - compute_norm(batch.offsets_mm * source.draw_uniform(count, 0.7, 1.6, 3))
    tract_mm = radius_mm * source.draw_uniform(count, 0.2, 1) - across_mm - 100 * source.draw_flags(count, 0.45)
    core = blur_volume(blur_volume(batch.targets[:, CORE : CORE + 1], 5), 5)
    core_mm = 9 * (core - source.draw_uniform(count, 0.15, 0.5)) - 0.5 / (core + 0.005) * (core < 0.1)
    distance_mm = torch.maximum(torch.maximum(ellipsoid_mm, tract_mm), core_mm - 100 * source.draw_flags(count, 0.5))
    return distance_mm + roughness * source.draw_uniform(count, 0.5, 2.5)


def _draw_cavity_signal(batch: CropBatch, source: RandomSource) -> Tensor:
    probabilities, lows, highs = (np.array(column) for column in zip(*CAVITY_CONTENTS.values(), strict=True))
    kinds = source.rng.choice(len(probabilities), len(batch), p=probabilities)
    signal = source.rng.uniform(lows[kinds], highs[kinds])
    signal[:, T1C] = signal[:, T1] * source.rng.uniform(0.85, 1.1, len(batch))
    parameters = source.upload_parameters(signal)
    parameters[:, T2 : T2 + 1].mul_(batch.t2_fluid)
    return parameters


def _draw_blood_signal(source: RandomSource, count: int) -> Tensor:
    """Draw the signal of blood, debris or air, which is the same before and after contrast."""
    signal = source.draw_uniform(count, (0.3, 0.3, 0.2, 0.2), (1.9, 1.9, 1.8, 1.9))
    signal[:, T1C] = signal[:, T1]
    return signal


def _draw_enhancing_signal(batch: CropBatch, source: RandomSource, texture: Tensor) -> Tensor:
    count = len(batch)
    signal = source.draw_uniform(count, (0.7, 1, 0.95, 0.95), (1.05, 1, 1.8, 1.7))
    uptake = batch.spreads[:, T1C : T1C + 1].clamp(0.25, 0.5) * source.draw_uniform(count, 1, 3.5)
    image = signal * (1 + 0.04 * texture)
    image[:, T1C : T1C + 1] += uptake * (1 + source.draw_uniform(count, 0.05, 0.3) * texture)
    return image


def _paint_oedema(batch: CropBatch, source: RandomSource, distance_mm: Tensor, texture: Tensor) -> None:
    """Brighten brain tissue, but not fluid, on T2 and FLAIR where `distance_mm` is positive."""
    count = len(batch)
    tissue = ((batch.images[:, FLAIR:] - 0.6) / 0.25).clamp(0, 1) * source.soften_edge(batch.depth_mm - 1.5)
    weight = (distance_mm / source.draw_uniform(count, 1.5, 5) + 0.5).clamp(0, 1) * tissue
    signal = source.draw_uniform(count, (0.75, 0.75, 1.3, 1.3), (0.98, 0.98, 1.9, 1.9)) * (1 + 0.04 * texture)
    _paint_signal(batch, weight * (1 - batch.targets.amax(dim=1, keepdim=True)), signal)
    _paint_labels(batch, weight * (1 - batch.targets[:, CAVITY:]), WHOLE)


def _paint_craniotomy(batch: CropBatch, source: RandomSource, across_mm: Tensor, texture: Tensor) -> None:
    """Add a saw cut, a collection under the bone flap, and thick enhancing dura, to crops that have a skull."""
    count = len(batch)
    has_skull = ((batch.images[:, FLAIR:] > 0.05) & (batch.depth_mm < -5)).flatten(1).float().mean(dim=1) > 0.01
    skull = has_skull.view(-1, 1, 1, 1, 1) * (1 - source.soften_edge(batch.depth_mm))
    flap_mm = source.draw_uniform(count, 22, 50) - across_mm
    cut = source.soften_edge(2 - flap_mm.abs()) * source.soften_edge(batch.depth_mm + 11) * skull
    _paint_signal(batch, cut, source.draw_uniform(count, 0.05, 1.5, 4))
    flap = (flap_mm / 10).clamp(0, 1)
    dura_mm = source.draw_uniform(count, 0.5, 4) * flap * (1 + 0.2 * texture)
    collection_mm = dura_mm + source.draw_uniform(count, -5, 7).clamp(min=0) * flap
    collection = source.soften_edge(batch.depth_mm + collection_mm) * skull * (flap > 0)
    _paint_signal(batch, collection, _draw_cavity_signal(batch, source))
    dura = source.soften_edge(batch.depth_mm + dura_mm) * (1 - source.soften_edge(batch.depth_mm - 0.75)) * (flap > 0)
    dura = dura * source.soften_edge(batch.depth_mm).maximum(skull) * source.draw_flags(count, 0.8)
    _paint_signal(batch, dura, _draw_enhancing_signal(batch, source, texture))


def _paint_signal(batch: CropBatch, weight: Tensor, signal: Tensor) -> None:
    batch.images.lerp_(signal.expand_as(batch.images), weight)


def _paint_labels(batch: CropBatch, weight: Tensor, innermost_region: int) -> None:
    """Add `weight` to `innermost_region` and to the regions that contain it."""
    regions = batch.targets[:, : innermost_region + 1]
    regions.copy_(torch.maximum(regions, weight))
