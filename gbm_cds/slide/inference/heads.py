"""Classifier heads on a slide's features: method B's patch classifier and method A's attention pooling."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from gbm_cds.slide.arrays import Floats
from gbm_cds.slide.inference.aggregation import compute_weighted_vote

HIDDEN_WIDTH, ATTENTION_WIDTH, DROPOUT = 512, 256, 0.25
CHUNK_PATCHES = 4096  # so that a huge slide's hidden layers are never all in memory


class ClassifierHead(nn.Module, ABC):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(width))
        self.spread = nn.Buffer(torch.ones(width))
        # The encoder's output for the reference pattern in training, which it must reproduce at inference.
        self.encoder_response = nn.Buffer(torch.zeros(width))

    def standardise_features(self, features: Tensor) -> Tensor:
        return (features - self.centre) / self.spread

    def _compute_outputs(self, features: Floats, function: Callable[[Tensor], Tensor]) -> Tensor:
        with torch.inference_mode():
            chunks = torch.as_tensor(features, dtype=torch.float32).split(CHUNK_PATCHES)
            return torch.cat([function(chunk.to(self.centre.device)).cpu() for chunk in chunks])

    def compute_patch_logits(self, features: Floats) -> Floats:
        """Return each patch's own log odds."""
        return self._compute_outputs(features, self.compute_log_odds).numpy()

    @abstractmethod
    def compute_log_odds(self, features: Tensor) -> Tensor:
        """Return each patch's own log odds, for Grad-CAM."""

    @abstractmethod
    def score_bag(self, features: Floats) -> tuple[float, Floats]:
        """Return the score of the bag and each patch's heatmap value, all from 0 to 1."""


class PatchHead(ClassifierHead):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.linear = nn.Linear(width, 1)

    def forward(self, features: Tensor) -> Tensor:
        log_odds: Tensor = self.linear(self.standardise_features(features))[:, 0]
        return log_odds

    def compute_log_odds(self, features: Tensor) -> Tensor:
        return self.forward(features)

    def score_bag(self, features: Floats) -> tuple[float, Floats]:
        probabilities = self._compute_outputs(features, self).sigmoid().numpy()
        return compute_weighted_vote(probabilities), probabilities


class AttentionHead(ClassifierHead):
    """Gated attention with one branch for each class (Ilse et al. 2018; Lu et al. 2021)."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.embed = nn.Sequential(nn.Linear(width, HIDDEN_WIDTH), nn.ReLU(), nn.Dropout(DROPOUT))
        self.content = nn.Linear(HIDDEN_WIDTH, ATTENTION_WIDTH)
        self.gate = nn.Linear(HIDDEN_WIDTH, ATTENTION_WIDTH)
        self.attend = nn.Linear(ATTENTION_WIDTH, 2)
        self.classify = nn.Linear(HIDDEN_WIDTH, 2)

    def embed_features(self, features: Tensor) -> Tensor:
        hidden: Tensor = self.embed(self.standardise_features(features))
        return hidden

    def compute_branches(self, hidden: Tensor) -> Tensor:
        """Patches by (attention, evidence) by class. The classifier is linear, so it may come before the pooling."""
        attention = self.attend(self.content(hidden).tanh() * self.gate(hidden).sigmoid())
        return torch.stack([attention, self.classify(hidden)], dim=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.compute_branches(self.embed_features(features))

    @staticmethod
    def pool_branches(branches: Tensor) -> Tensor:
        """Return one bag's logit for each class."""
        return (branches[:, 0].softmax(dim=0) * branches[:, 1]).sum(dim=0)

    def compute_log_odds(self, features: Tensor) -> Tensor:
        return self.forward(features)[:, 1].diff()[:, 0]

    def score_bag(self, features: Floats) -> tuple[float, Floats]:
        branches = self._compute_outputs(features, self)
        logits = self.pool_branches(branches)
        attention = branches[:, 0, int(logits.argmax())].numpy()
        ordered = np.sort(attention)
        rank = (np.searchsorted(ordered, attention) + np.searchsorted(ordered, attention, "right")) / (2 * len(ordered))
        return float(logits.softmax(dim=0)[1]), rank


HEAD_TYPES: dict[str, type[ClassifierHead]] = {"vote": PatchHead, "attention": AttentionHead}
