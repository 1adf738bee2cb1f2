"""A 3D U2-Net: a U-Net whose stages are small residual U-Nets (Qin et al. 2020)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Norm = Literal["batch", "instance"]


@dataclass(frozen=True)
class U2NetArchitecture:
    inputs: int
    outputs: int
    widths: tuple[int, ...]
    inner_depths: tuple[int, ...]
    norm: Norm = "batch"

    @property
    def stride(self) -> int:
        """Each side of an input must be a multiple of this."""
        return int(2 ** (len(self.widths) - 1))


def _build_convolution_block(inputs: int, outputs: int, norm: Norm) -> nn.Sequential:
    normalise = nn.BatchNorm3d(outputs) if norm == "batch" else nn.InstanceNorm3d(outputs, affine=True)
    return nn.Sequential(nn.Conv3d(inputs, outputs, 3, padding=1, bias=False), normalise, nn.ReLU(inplace=True))


def _add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    """Add `coarse` to `fine` by nearest neighbour. Broadcasting does it without a copy, and keeps channels last."""
    count, channels, depth, height, width = coarse.shape
    if fine.shape[2:] != (2 * depth, 2 * height, 2 * width):
        return fine + functional.interpolate(coarse, size=fine.shape[2:], mode="nearest")
    blocks = fine.movedim(1, -1).reshape(count, depth, 2, height, 2, width, 2, channels)
    total = blocks + coarse.movedim(1, -1)[:, :, None, :, None, :, None]
    return total.reshape(count, *fine.shape[2:], channels).movedim(-1, 1)


class ResidualU(nn.Module):
    """One convolution, plus the correction that a U of `depth` poolings makes to it."""

    def __init__(self, inputs: int, outputs: int, depth: int, norm: Norm) -> None:
        super().__init__()
        self.entry = _build_convolution_block(inputs, outputs, norm)
        self.down = nn.ModuleList(_build_convolution_block(outputs, outputs, norm) for _ in range(depth))
        self.up = nn.ModuleList(_build_convolution_block(outputs, outputs, norm) for _ in range(max(depth, 1)))

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.entry(x)]
        for step in self.down:
            levels.append(step(functional.max_pool3d(levels[-1], 2, ceil_mode=True)))
        inner = levels.pop() if self.down else None
        for step, level in zip(self.up, reversed(levels), strict=True):
            inner = step(level if inner is None else _add_upsampled(level, inner))
        result: Tensor = levels[0] + inner
        return result


class U2Net(nn.Module):
    """Returns logits. Skips are added, not concatenated, which halves the work on a CPU."""

    def __init__(self, architecture: U2NetArchitecture) -> None:
        super().__init__()
        self.architecture = architecture
        widths, depths, norm = architecture.widths, architecture.inner_depths, architecture.norm
        entries = (architecture.inputs, *widths[:-1])
        self.encoder = nn.ModuleList(ResidualU(*stage, norm) for stage in zip(entries, widths, depths, strict=True))
        self.narrow = nn.ModuleList(nn.Conv3d(wide, width, 1) for width, wide in pairwise(widths))
        self.decoder = nn.ModuleList(
            ResidualU(width, width, depth, norm) if depth else _build_convolution_block(width, width, norm)
            for width, depth in zip(widths[:-1], depths, strict=False)
        )
        self.head = nn.Conv3d(widths[0], architecture.outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        x = x.contiguous(memory_format=torch.channels_last_3d)
        for stage in self.encoder:
            x = stage(functional.max_pool3d(x, 2) if skips else x)
            skips.append(x)
        for level in reversed(range(len(self.decoder))):
            x = self.decoder[level](_add_upsampled(skips[level], self.narrow[level](x)))
        logits: Tensor = self.head(x)
        return logits
