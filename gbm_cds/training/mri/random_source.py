"""Seeded random parameters and fields for a batch of cubic crops, on the device that trains."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional


class RandomSource:
    """Parameters have the shape [sample, channel, 1, 1, 1], so that they broadcast over a batch."""

    def __init__(self, seed: Sequence[int], device: torch.device, side: int, spacing_mm: float) -> None:
        self.rng = np.random.default_rng(seed)
        self.generator = torch.Generator(device).manual_seed(int(self.rng.integers(2**62)))
        self.device, self.side, self.spacing_mm = device, side, spacing_mm

    def upload_array(self, values: ArrayLike) -> Tensor:
        return torch.from_numpy(np.array(values, np.float32)).to(self.device, non_blocking=True)

    def upload_parameters(self, values: ArrayLike) -> Tensor:
        tensor = self.upload_array(values)
        return tensor.reshape(len(tensor), -1, 1, 1, 1)

    def draw_uniform(self, count: int, low: ArrayLike, high: ArrayLike, channels: int = 1) -> Tensor:
        """`low` and `high` are numbers, or have one value for each channel."""
        shape = (count, max(channels, np.size(low)))
        return self.upload_parameters(self.rng.uniform(np.asarray(low, float), np.asarray(high, float), shape))

    def draw_flags(self, count: int, probability: float, channels: int = 1) -> Tensor:
        return self.upload_parameters(self.rng.random((count, channels)) < probability)

    def draw_noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def draw_field(self, count: int, scale_mm: float, channels: int = 1) -> Tensor:
        """Draw smooth noise with a standard deviation near 1, whose knots are `scale_mm` apart."""
        knots = min(round(self.side * self.spacing_mm / scale_mm) + 2, self.side)
        coarse = 1.8 * self.draw_noise(count, channels, knots, knots, knots)
        field: Tensor = functional.interpolate(coarse, (self.side,) * 3, mode="trilinear", align_corners=True)
        return field

    def draw_rows(self, count: int, probability: float) -> slice | None:
        """Select about `probability` of a batch, or None. A slice is a view, and the samples are in random order."""
        if not (length := int(self.rng.binomial(count, probability))):
            return None
        start = int(self.rng.integers(count - length + 1))
        return slice(start, start + length)

    def soften_edge(self, distance_mm: Tensor) -> Tensor:
        """Convert a signed distance, positive inside, to the fraction of each voxel that is inside."""
        return (distance_mm / self.spacing_mm + 0.5).clamp(0, 1)


def blur_volume(volume: Tensor, width: int = 3) -> Tensor:
    for kernel in ((width, 1, 1), (1, width, 1), (1, 1, width)):
        volume = functional.avg_pool3d(volume, kernel, 1, [side // 2 for side in kernel])
    return volume


def compute_norm(vectors: Tensor) -> Tensor:
    return vectors.square().sum(dim=1, keepdim=True).sqrt()
