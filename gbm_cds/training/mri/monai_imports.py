"""The parts of MONAI that the project uses. Import them from here.

MONAI 1.6 decorates two classes of its DiNTS network with `torch.jit.interface` when it is imported, and PyTorch 2.16
has no such function. Nothing here is compiled with TorchScript, so a decorator that does nothing stands in for it.
"""

import torch

vars(torch.jit).setdefault("interface", lambda decorated: decorated)

from monai.inferers.utils import sliding_window_inference  # noqa: E402
from monai.losses.dice import DiceLoss  # noqa: E402
from monai.metrics import meandice  # noqa: E402
from monai.transforms.intensity.array import GaussianSmooth, GibbsNoise  # noqa: E402

__all__ = ["DiceLoss", "GaussianSmooth", "GibbsNoise", "meandice", "sliding_window_inference"]
