"""Method A's slide model: attention over a bag, with clustering of its most and least attended patches."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from gbm_cds.slide.inference.heads import HIDDEN_WIDTH, AttentionHead
from gbm_cds.training.slide.cohort import SlideCase
from gbm_cds.training.slide.patch_training import fit_feature_scaling
from gbm_cds.training.slide.validation import FittedSlideModel, get_labels


@dataclass(frozen=True)
class AttentionSettings:
    steps: int = 240
    bags_per_step: int = 16
    learning_rate: float = 2e-4
    weight_decay: float = 1e-5
    clustered_patch_count: int = 8  # at each end of the attention ranking
    bag_weight: float = 0.7
    checkpoint_fractions: tuple[float, ...] = (
        0.125,
        0.25,
        0.5,
        1,
    )  # fractions of the steps; validation chooses among them


ATTENTION_SETTINGS = AttentionSettings()


def fit_attention(cases: Sequence[SlideCase], steps: int, seed: int) -> list[FittedSlideModel]:
    torch.manual_seed(seed)
    rng, labels = np.random.default_rng(seed), get_labels(cases)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    sample = np.concatenate([case.patches[:32].reshape(-1, case.patches.shape[-1]) for case in cases], dtype=np.float32)
    head = AttentionHead(sample.shape[1])
    fit_feature_scaling(head, sample).to(device)
    clusters = nn.ModuleList(nn.Linear(HIDDEN_WIDTH, 2) for _ in range(2)).to(device)
    parameters = [*head.parameters(), *clusters.parameters()]
    optimiser = torch.optim.Adam(
        parameters, ATTENTION_SETTINGS.learning_rate, weight_decay=ATTENTION_SETTINGS.weight_decay, fused=True
    )
    probabilities = 0.5 / np.bincount(labels)[labels.astype(int)]
    checkpoint_steps, fitted = (
        [max(1, round(fraction * steps)) for fraction in ATTENTION_SETTINGS.checkpoint_fractions],
        [],
    )
    for step in range(1, steps + 1):
        batch = [
            cases[row] for row in rng.choice(len(cases), ATTENTION_SETTINGS.bags_per_step, p=probabilities).tolist()
        ]
        bags = [_sample_variants(case, rng) for case in batch]
        sizes = [len(bag) for bag in bags]
        hidden = head.embed_features(torch.from_numpy(np.concatenate(bags, dtype=np.float32)).to(device))
        parts = zip(batch, hidden.split(sizes), head.compute_branches(hidden).split(sizes), strict=True)
        losses = [
            _compute_loss(int(case.label), bag_hidden, branches, clusters[int(case.label)])
            for case, bag_hidden, branches in parts
        ]
        optimiser.zero_grad()
        torch.stack(losses).mean().backward()
        optimiser.step()
        fitted += [FittedSlideModel(copy.deepcopy(head).eval()) for _ in range(checkpoint_steps.count(step))]
    return fitted


def compute_smooth_svm_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The hinge with a margin of 1, its maximum softened into a log-sum-exp (Berrada et al. 2018)."""
    return nn.functional.cross_entropy(logits + 1 - nn.functional.one_hot(targets, 2), targets)


def _sample_variants(case: SlideCase, rng: np.random.Generator) -> np.ndarray:
    patches, variants = case.patches.shape[:2]
    return np.asarray(case.patches[np.arange(patches), rng.integers(variants, size=patches)])


def _compute_loss(label: int, hidden: Tensor, branches: Tensor, cluster: nn.Module) -> Tensor:
    loss = -ATTENTION_SETTINGS.bag_weight * AttentionHead.pool_branches(branches).log_softmax(dim=0)[label]
    if count := min(ATTENTION_SETTINGS.clustered_patch_count, len(hidden) // 2):
        ranking = branches[:, 0, label].argsort()
        ends = hidden[torch.cat([ranking[:count], ranking[-count:]])]
        targets = torch.arange(2, device=hidden.device).repeat_interleave(count)
        loss = loss + (1 - ATTENTION_SETTINGS.bag_weight) * compute_smooth_svm_loss(cluster(ends), targets)
    return loss
