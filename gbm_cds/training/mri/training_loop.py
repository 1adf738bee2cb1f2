"""The optimisation loop of the voxel networks, resumable from a checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from gbm_cds.domain.progress import ProgressTracker
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.mri.segmentation.u2net import U2Net
from gbm_cds.training.mri.augmentation import LabelledBatch
from gbm_cds.training.mri.monai_imports import DiceLoss

CHECKPOINT_STEPS = 200
WARM_UP_STEPS = 50
MIN_TARGET_VOXELS = 10
# The last seventh of the steps use batch norm's running statistics, as the service does. A small batch's own differ.
FROZEN_NORM_DIVISOR = 7
# The batch's Dice hardly notices a small lesion beside a large one, so each sample's own Dice counts too.
_batch_dice_loss = DiceLoss(batch=True, smooth_nr=10, smooth_dr=10)
_sample_dice_loss = DiceLoss(smooth_nr=10, smooth_dr=10, reduction="none")


@dataclass(frozen=True)
class TrainingSchedule:
    steps: int
    batch_size: int
    crop_voxels: int
    learning_rate: float = 3e-3
    optimiser: Literal["adamw", "adadelta"] = "adamw"

    def get_learning_rate(self, step: int) -> float:
        """Warm up, hold, then decay linearly over the last 60% of the steps. Adadelta's rate is constant."""
        if self.optimiser == "adadelta":
            return self.learning_rate
        return self.learning_rate * min((step + 1) / WARM_UP_STEPS, 1, (1 - step / self.steps) / 0.6)


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit_network(
    network: U2Net,
    schedule: TrainingSchedule,
    draw_batch: Callable[[int], LabelledBatch],
    checkpoint: Path,
    track: ProgressTracker,
) -> U2Net:
    """Train `network` in place. `draw_batch` takes the step's number, so that a resumed run sees the same data."""
    device = select_device()
    # Without hardware support, bf16 is several times slower than fp32.
    bf16 = torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu.get_capabilities().get("avx512_bf16")
    network.to(device)
    optimiser = (
        torch.optim.AdamW(network.parameters(), weight_decay=0.05, betas=(0.9, 0.99), fused=True)
        if schedule.optimiser == "adamw"
        else torch.optim.Adadelta(network.parameters())
    )
    first_step = _load_checkpoint(network, optimiser, checkpoint) if checkpoint.exists() else 0
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        for step in track(range(first_step, schedule.steps), f"Training the {checkpoint.stem} network"):
            batch = draw_batch(step)
            network.train(step < schedule.steps - schedule.steps // FROZEN_NORM_DIVISOR)
            with torch.autocast(device.type, torch.bfloat16, enabled=bool(bf16)):
                logits = network(batch.inputs)
            optimiser.zero_grad()
            _compute_loss(logits.contiguous().float(), batch).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            optimiser.param_groups[0]["lr"] = schedule.get_learning_rate(step)
            optimiser.step()
            if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == schedule.steps:
                _save_checkpoint(network, optimiser, step + 1, checkpoint)
    return network.eval()


def _compute_loss(logits: Tensor, batch: LabelledBatch) -> Tensor:
    """Return Dice plus cross-entropy, over the voxels where each target is known."""
    probabilities, targets = logits.sigmoid() * batch.known, batch.targets * batch.known
    has_target = targets.flatten(2).sum(dim=2) > MIN_TARGET_VOXELS
    sample_losses = _sample_dice_loss(probabilities, targets).flatten(1)
    loss: Tensor = (
        0.5 * _batch_dice_loss(probabilities, targets)
        + 0.5 * (sample_losses * has_target).sum() / has_target.sum().clamp(min=1)
        + 3 * functional.binary_cross_entropy_with_logits(logits, batch.targets, batch.known)
    )
    return loss


def _save_checkpoint(network: U2Net, optimiser: torch.optim.Optimizer, step: int, checkpoint: Path) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    tensors["run/step"] = torch.tensor(step)
    with write_atomically(checkpoint) as staging_path:
        save_file({name: value.contiguous() for name, value in tensors.items()}, staging_path)


def _load_checkpoint(network: U2Net, optimiser: torch.optim.Optimizer, checkpoint: Path) -> int:
    parts: dict[str, dict[str, Tensor]] = {}
    for key, value in load_file(checkpoint).items():
        part, name = key.split("/")
        parts.setdefault(part, {})[name] = value
    network.load_state_dict(parts.pop("network"))
    step = int(parts.pop("run")["step"])
    state = {int(index): values for index, values in parts.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return step
