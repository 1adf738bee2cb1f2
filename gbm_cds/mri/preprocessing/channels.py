"""The tumour network's input, built the same way for training and for service."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from gbm_cds.domain.sequences import SEQUENCES, SequenceName
from gbm_cds.mri.preprocessing.resampling import Mask, Voxels

T1, T1C, T2, FLAIR = range(len(SEQUENCES))
INPUTS = (*SEQUENCES, "brain", "t1c minus t1")
OUTPUTS = ("whole", "core", "enhancing", "cavity")


def stack_channels(aligned: Mapping[SequenceName, Voxels], brain: Mask) -> Voxels:
    """Return one channel for each of `INPUTS`. A missing sequence is all zeros."""
    standardised = np.zeros((len(SEQUENCES), *brain.shape), np.float32)
    acquired = np.zeros(standardised.shape, bool)
    for name, voxels in aligned.items():
        index = SEQUENCES.index(name)
        acquired[index] = voxels != 0
        median, spread = compute_median_and_spread(voxels, brain)
        standardised[index] = (voxels - median) / spread
    tensors = (torch.from_numpy(array)[None] for array in (standardised, acquired, brain[None]))
    return assemble_channels(*tensors)[0].numpy()


def compute_median_and_spread(voxels: Voxels, brain: Mask) -> tuple[float, float]:
    """Use the quartiles inside `brain`, since a large tumour would shift the mean and the standard deviation."""
    values = voxels[brain & (voxels != 0)]
    if not values.size:
        return 1.0, 1.0
    lower, median, upper = np.percentile(values, [25, 50, 75])
    return float(median), float(1.5 * (upper - lower)) or 1.0


def assemble_channels(standardised: Tensor, acquired: Tensor, brain: Tensor) -> Tensor:
    """Mask a batch of `standardised` sequences with the boolean `acquired` and `brain`, and add the derived inputs."""
    visible = acquired & brain
    images = standardised.clamp(-4, 6) * visible
    difference = (images[:, T1C] - images[:, T1]) * (visible[:, T1C] & visible[:, T1])
    return torch.cat([images, brain.to(images.dtype), difference[:, None]], dim=1)
