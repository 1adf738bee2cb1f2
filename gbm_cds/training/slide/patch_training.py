"""Method B's patch model on a frozen encoder: each patch takes its patient's label."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from gbm_cds.slide.arrays import Floats
from gbm_cds.slide.inference.heads import ClassifierHead, PatchHead
from gbm_cds.training.slide.cohort import SlideCase
from gbm_cds.training.slide.validation import FittedSlideModel, get_labels

# Against a mean loss, so that they suit a cohort of any size.
INVERSE_PENALTIES = (1, 5, 25, 125)


def fit_patches(cases: Sequence[SlideCase]) -> list[FittedSlideModel]:
    """Every case weighs the same within its class, and so do the two classes."""
    features = np.concatenate([case.patches.reshape(-1, case.patches.shape[-1]) for case in cases], dtype=np.float32)
    labels, counts = get_labels(cases), [case.patches[..., 0].size for case in cases]
    weights = np.repeat(0.5 / np.bincount(labels)[labels.astype(int)] / counts, counts)
    template_head = fit_feature_scaling(PatchHead(features.shape[1]), features)
    standard = template_head.standardise_features(torch.from_numpy(features)).numpy()
    regression, fitted = LogisticRegression(warm_start=True, max_iter=500, tol=1e-3), []
    for inverse_penalty in INVERSE_PENALTIES:
        regression.set_params(alpha=1 / inverse_penalty).fit(standard, np.repeat(labels, counts), weights)
        head = PatchHead(features.shape[1])
        linear_state = {
            "linear.weight": torch.tensor(regression.coef_),
            "linear.bias": torch.tensor(regression.intercept_),
        }
        head.load_state_dict(template_head.state_dict() | linear_state)
        fitted.append(FittedSlideModel(head.eval()))
    return fitted


def fit_feature_scaling(head: ClassifierHead, features: Floats) -> ClassifierHead:
    """A feature that is nearly constant isn't magnified into noise."""
    spread = features.std(axis=0)
    head.centre.copy_(torch.from_numpy(features.mean(axis=0)))
    head.spread.copy_(torch.from_numpy(np.hypot(spread, 0.5 * np.median(spread)) + 1e-6))
    return head
