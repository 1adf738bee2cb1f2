"""Method B's networks, trained end to end on patches: the ViT tumour filter and the Swin V2 patch model."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from safetensors.torch import save

from gbm_cds.domain.progress import ProgressTracker
from gbm_cds.slide.encoding.backbone import Backbone
from gbm_cds.slide.encoding.encoder import encode_reference_pattern
from gbm_cds.slide.encoding.hub import CONFIG_FILE, WEIGHTS_FILE, get_encoder_directory
from gbm_cds.slide.inference.heads import PatchHead
from gbm_cds.slide.preprocessing.stain_augmentation import randomise_orientation
from gbm_cds.slide.recipe import FineTuning, Patching
from gbm_cds.training.slide.cohort import SlideCase
from gbm_cds.training.slide.validation import FittedSlideModel, get_labels


def fine_tune_encoder(
    cases: Sequence[SlideCase], patching: Patching, plan: FineTuning, seed: int, track: ProgressTracker
) -> list[FittedSlideModel]:
    """The classes are drawn equally often, and each patch is rotated and mirrored at random."""
    torch.manual_seed(seed)
    rng, labels = np.random.default_rng(seed), get_labels(cases)
    backbone = Backbone(patching.encoder, patching.input_px)
    head = PatchHead(len(encode_reference_pattern(backbone.encode_patches))).to(backbone.mean.device)
    parameters = [*backbone.train().parameters(), *head.parameters()]
    optimiser = torch.optim.AdamW(parameters)
    probabilities = 0.5 / np.bincount(labels)[labels.astype(int)]
    for step in track(range(plan.steps), "Fine-tuning"):
        rows = rng.choice(len(cases), plan.batch, p=probabilities)
        patches = [
            randomise_orientation(cases[row].patches[rng.integers(len(cases[row].patches))], rng)
            for row in rows.tolist()
        ]
        targets = torch.tensor(labels[rows] * (1 - plan.label_smoothing) + plan.label_smoothing / 2)
        log_odds = head(backbone(np.stack(patches)))
        optimiser.param_groups[0]["lr"] = compute_learning_rate(step, plan)
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(log_odds, targets.to(log_odds)).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimiser.step()
    return [FittedSlideModel(head.eval(), backbone.eval())]


def compute_learning_rate(step: int, plan: FineTuning) -> float:
    warm_up = max(1, round(plan.warm_up_share * plan.steps))
    if step < warm_up:
        return plan.peak_rate * (step + 1) / warm_up
    progress = (step + 1 - warm_up) / (plan.steps - warm_up)
    return plan.final_rate + (plan.peak_rate - plan.final_rate) * (1 + math.cos(math.pi * progress)) / 2


def serialize_encoder(backbone: Backbone, patching: Patching) -> dict[str, bytes]:
    """Return the files that make the model's directory loadable by timm."""
    weights = {name: tensor.cpu().contiguous() for name, tensor in backbone.network.state_dict().items()}
    return {
        CONFIG_FILE: (get_encoder_directory(patching.encoder) / CONFIG_FILE).read_bytes(),
        WEIGHTS_FILE: save(weights),
    }
