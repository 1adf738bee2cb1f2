"""Batches of rotated and warped crops of training volumes, with a real skull around those that lack one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from gbm_cds.mri.preprocessing.channels import FLAIR, T1, T2
from gbm_cds.training.mri.random_source import RandomSource, compute_norm
from gbm_cds.training.mri.training_volumes import (
    BRAIN_CENTRE_MM,
    DEPTH_CHANNEL,
    DEPTH_OFFSET_MM,
    SIZE,
    SPACING_MM,
    TrainingVolume,
)

MAX_SKULL_SHIFT_MM = 15


@dataclass(frozen=True)
class CropBatch:
    """Tensors of the shape [sample, channel, z, y, x]. Simulations change them in place."""

    images: Tensor  # relative to the brain's median, so air is 0
    depth_mm: Tensor  # below the brain's surface
    targets: Tensor
    unlabelled: Tensor  # 1 inside a tumour whose parts were not segmented
    offsets_mm: Tensor  # x, y and z from the crop's anchor, which is in the tumour or the brain
    outward: Tensor  # the unit vector from the brain's centre to the anchor
    present: Tensor
    spreads: Tensor
    t2_fluid: Tensor

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice) -> CropBatch:
        return CropBatch(*(getattr(self, field.name)[rows] for field in fields(self)))


class CropSampler:
    def __init__(self, volumes: Sequence[TrainingVolume], device: torch.device) -> None:
        self.volumes, self.device = list(volumes), device
        self.tensors = [torch.from_numpy(volume.voxels).to(device) for volume in volumes]
        # A cohort's weight grows with the square root of its size, so that a large one doesn't swamp the rest.
        cohort_sizes = Counter(volume.cohort for volume in volumes)
        weights = np.array([cohort_sizes[volume.cohort] ** -0.5 for volume in volumes])
        self.probabilities = weights / weights.sum()
        self.skull_indices = np.flatnonzero([volume.has_skull for volume in volumes])

    def sample_crops(
        self,
        source: RandomSource,
        count: int,
        tumour_probability: float,
        zoom_range: tuple[float, float] = (0.85, 1.2),
        skull_probability: float = 0,
        max_degrees: float = 20,
        max_warp_mm: float = 2,
    ) -> CropBatch:
        """Draw `count` crops. A zoom above 1 takes in more of the head, so that a tumour looks smaller."""
        rng = source.rng
        indices = rng.choice(len(self.volumes), count, p=self.probabilities).tolist()
        volumes = [self.volumes[index] for index in indices]
        anchors_mm = np.array(
            [
                rng.choice(volume.tumour_anchors_mm if rng.random() < tumour_probability else volume.brain_anchors_mm)
                for volume in volumes
            ]
        )
        angles = rng.uniform(-max_degrees, max_degrees, (count, 3))
        mirrors = np.where(rng.random((count, 1, 3)) < (0.5, 0.1, 0.1), -1, 1)
        rotations = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * mirrors
        outward = np.einsum("bji,bj->bi", rotations, anchors_mm - BRAIN_CENTRE_MM + 1e-3)
        extent_mm = source.side * source.spacing_mm
        # The crop leans toward the brain's centre, so that less of it is air.
        centres_mm = rng.uniform(-extent_mm / 6, extent_mm / 6, (count, 3)) - 0.35 * outward
        offsets_mm = _create_cube_mm(source) + source.upload_parameters(centres_mm)
        warped_mm = offsets_mm + source.draw_uniform(count, 0, max_warp_mm) * source.draw_field(count, 35, 3)
        matrices = source.upload_array(rotations * rng.uniform(*zoom_range, (count, 1, 1)))
        points_mm = (matrices @ warped_mm.flatten(2)).view_as(warped_mm) + source.upload_parameters(anchors_mm)
        batch = self._extract_crops(source, indices, points_mm, offsets_mm, outward)
        if len(self.skull_indices) and (rows := source.draw_rows(count, skull_probability)):
            self._add_skulls(batch[rows], source, volumes[rows], points_mm[rows])
        return batch

    def sample_head(self, source: RandomSource, index: int) -> CropBatch:
        """Return the whole of the volume `index`, unmoved, anchored in its tumour, with a skull if one is known."""
        anchor_mm, points_mm = source.rng.choice(self.volumes[index].tumour_anchors_mm), _create_cube_mm(source)
        offsets_mm, outward = points_mm - source.upload_parameters([anchor_mm]), anchor_mm - BRAIN_CENTRE_MM + 1e-3
        batch = self._extract_crops(source, [index], points_mm, offsets_mm, outward[None])
        if len(self.skull_indices):
            self._add_skulls(batch, source, [self.volumes[index]], points_mm)
        return batch

    def _extract_crops(
        self,
        source: RandomSource,
        indices: Sequence[int],
        points_mm: Tensor,
        offsets_mm: Tensor,
        outward: NDArray[np.float64],
    ) -> CropBatch:
        volumes = [self.volumes[index] for index in indices]
        sampled = self._sample_volumes(indices, slice(None), points_mm, source)
        targets = sampled[:, DEPTH_CHANNEL + 1 :]
        return CropBatch(
            images=sampled[:, :DEPTH_CHANNEL],
            depth_mm=sampled[:, DEPTH_CHANNEL : DEPTH_CHANNEL + 1] - DEPTH_OFFSET_MM,
            targets=targets,
            unlabelled=(targets[:, :1] > 0) * source.upload_parameters([not volume.has_parts for volume in volumes]),
            offsets_mm=offsets_mm,
            outward=source.upload_parameters(outward / np.linalg.norm(outward, axis=1, keepdims=True)),
            present=source.upload_parameters([volume.present for volume in volumes]),
            spreads=source.upload_parameters([volume.spreads for volume in volumes]),
            t2_fluid=source.upload_parameters([volume.t2_fluid for volume in volumes]),
        )

    def _add_skulls(
        self, batch: CropBatch, source: RandomSource, volumes: Sequence[TrainingVolume], points_mm: Tensor
    ) -> None:
        """Add, to each crop that has no skull, all that lies outside the brain of another, real head.

        That head is scaled to the brain's size, then moved along each radius until the two depths are equal.
        """
        count, depth_mm = len(volumes), batch.depth_mm
        indices = source.rng.choice(self.skull_indices, count).tolist()
        donors, depth_channel = [self.volumes[index] for index in indices], slice(DEPTH_CHANNEL, DEPTH_CHANNEL + 1)
        scales = [donor.brain_radii_mm / volume.brain_radii_mm for donor, volume in zip(donors, volumes, strict=True)]
        centre_mm = source.upload_parameters([BRAIN_CENTRE_MM])
        radial_mm = (points_mm - centre_mm) * source.upload_parameters(scales)
        directions, donor_points_mm = radial_mm / (compute_norm(radial_mm) + 1e-3), radial_mm + centre_mm
        for _ in range(2):
            donor_depth_mm = self._sample_volumes(indices, depth_channel, donor_points_mm, source) - DEPTH_OFFSET_MM
            shift_mm = (donor_depth_mm - depth_mm).clamp(-MAX_SKULL_SHIFT_MM, MAX_SKULL_SHIFT_MM)
            donor_points_mm = donor_points_mm + directions * shift_mm
        skulls = self._sample_volumes(indices, slice(DEPTH_CHANNEL), donor_points_mm, source)
        # A donor without a T2 gets one from its T1 and FLAIR, with bright fluid under the skull.
        mixed = (skulls[:, T1::FLAIR] * source.draw_uniform(count, 0, 0.9, 2)).sum(dim=1, keepdim=True)
        fluid = source.soften_edge(depth_mm + source.draw_uniform(count, 0, 3) + source.draw_field(count, 15))
        skulls[:, T2 : T2 + 1].lerp_(
            mixed + fluid * source.draw_uniform(count, 0.5, 1.8),
            source.upload_parameters([not donor.present[T2] for donor in donors]),
        )
        is_stripped = source.upload_parameters([not volume.has_skull for volume in volumes])
        batch.images.add_(skulls * (1 - source.soften_edge(depth_mm)) * is_stripped)

    def _sample_volumes(
        self, indices: Sequence[int], channels: slice, points_mm: Tensor, source: RandomSource
    ) -> Tensor:
        points = points_mm.permute(0, 2, 3, 4, 1) / SPACING_MM + source.upload_array(np.array(SIZE) / 2)
        volumes = [self.tensors[index][channels] for index in indices]
        if self.device.type == "cpu":
            return torch.cat([_interpolate_in_box(*pair) for pair in zip(volumes, points, strict=True)])
        grid = points * source.upload_array(2 / np.array(SIZE)) - 1
        return functional.grid_sample(torch.stack(volumes).float(), grid, align_corners=False)


def _create_cube_mm(source: RandomSource) -> Tensor:
    steps_mm = (torch.arange(source.side, device=source.device) - (source.side - 1) / 2) * source.spacing_mm
    return torch.stack(torch.meshgrid(steps_mm, steps_mm, steps_mm, indexing="ij")[::-1])[None]


def _interpolate_in_box(volume: Tensor, points: Tensor) -> Tensor:
    """Convert only the box around `points` to fp32, since on a CPU converting a whole volume costs more than a step."""
    sizes, (low, high) = torch.tensor(SIZE), points.reshape(-1, 3).aminmax(dim=0)
    start = (low - 1).floor().clamp(min=0).minimum(sizes - 1).int()
    stop = (high + 1).ceil().maximum(start + 1).minimum(sizes).int()
    box = volume[:, start[2] : stop[2], start[1] : stop[1], start[0] : stop[0]].float()
    return functional.grid_sample(box[None], (2 * (points - start) / (stop - start) - 1)[None], align_corners=False)
