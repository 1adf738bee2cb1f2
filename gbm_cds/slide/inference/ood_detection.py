"""Out-of-distribution detection: a patch's Mahalanobis distance from the training gliomas under probabilistic PCA."""

from dataclasses import asdict, dataclass, field
from functools import lru_cache

import numpy as np
from safetensors.numpy import load, save

from gbm_cds.models.registry import ModelVersion
from gbm_cds.slide.arrays import Floats, Mask

OOD_DETECTOR_FILE = "familiarity.safetensors"
COMPONENT_COUNT = 256


@dataclass(frozen=True)
class OodDetector:
    centre: Floats
    spread: Floats
    axes: Floats
    variances: Floats  # along each axis, and then the mean of all other directions
    limit: Floats
    # One extreme feature, as a drawn or printed pattern gives, hardly moves a distance summed over a thousand.
    peak_limit: Floats = field(default_factory=lambda: np.array([np.inf]))

    @classmethod
    def from_features(cls, features: Floats, limit: float = np.inf) -> OodDetector:
        roots = _compute_square_roots(features)
        centre, spread = roots.mean(axis=0), roots.std(axis=0)
        spread = np.hypot(spread, 0.5 * np.median(spread))
        standardised = (roots - centre) / spread
        variances, axes = np.linalg.eigh(standardised.T @ standardised / len(standardised))
        component_count = min(COMPONENT_COUNT, len(features) // 4 + 1)
        variances = np.append(variances[-component_count:], variances[:-component_count].mean())
        return cls(centre, spread, np.ascontiguousarray(axes[:, -component_count:]), variances, np.array([limit]))

    def compute_distances(self, features: Floats) -> Floats:
        standardised = self._standardise_features(features)
        projected = (standardised @ self.axes) ** 2
        residual = (standardised**2).sum(axis=1) - projected.sum(axis=1)
        return np.asarray(projected @ (1 / self.variances[:-1]) + residual / self.variances[-1])

    def compute_peak_deviations(self, features: Floats) -> Floats:
        """Return each patch's largest absolute standardised feature."""
        return np.asarray(np.abs(self._standardise_features(features)).max(axis=1))

    def _standardise_features(self, features: Floats) -> Floats:
        return np.asarray((_compute_square_roots(features) - self.centre) / self.spread)

    def flag_outliers(self, features: Floats) -> Mask:
        return (self.compute_distances(features) > self.limit) | (
            self.compute_peak_deviations(features) > self.peak_limit
        )

    def serialize_parameters(self) -> bytes:
        return save(asdict(self))


@lru_cache(maxsize=2)
def load_ood_detector(model: ModelVersion) -> OodDetector:
    return OodDetector(**load(model.read_file(OOD_DETECTOR_FILE)))


def _compute_square_roots(features: Floats) -> Floats:
    """Averaged rectified features are skewed; their roots are nearer to normal."""
    return np.sqrt(np.maximum(features, 0), dtype=np.float32)
