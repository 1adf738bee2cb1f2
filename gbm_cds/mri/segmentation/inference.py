"""Running a U2-Net over a whole volume."""

import numpy as np
import torch
from torch.nn import functional

from gbm_cds.mri.preprocessing.resampling import Voxels
from gbm_cds.mri.segmentation.u2net import U2Net


def predict_probabilities(network: U2Net, inputs: Voxels, *, mirrored: bool = False) -> Voxels:
    """Return maps of the shape [output, slice, row, column]. If `mirrored`, the network sees left and right swapped.

    It computes in fp32, so that the result is the same on every processor.
    """
    shape, axes = inputs.shape[1:], (-1,) if mirrored else ()
    padding = [amount for side in reversed(shape) for amount in (0, -side % network.architecture.stride)]
    padded = functional.pad(torch.from_numpy(inputs)[None].flip(axes), padding).to(next(network.parameters()).device)
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        maps = network(padded)[0, :, : shape[0], : shape[1], : shape[2]].flip(axes).sigmoid()
    return np.ascontiguousarray(maps.cpu().numpy())
