"""Accumulate one slide's features in int8, corrected towards fp32.

Quantisation error has a per-patch part, which averages out, and a per-slide bias, which does not. A sample of
patches is therefore also encoded in fp32, and its mean error is subtracted from every row. A small slide is encoded
wholly in fp32.
"""

from collections.abc import Sequence

import numpy as np

from gbm_cds.slide.arrays import Floats, Pixels
from gbm_cds.slide.encoding.encoder import load_encoder, load_quantised_encoder
from gbm_cds.slide.recipe import Patching

FP32_SAMPLE_SIZE = 64


class FeatureAccumulator:
    """Encodes up to max_patch_count patches, added in batches."""

    def __init__(self, patching: Patching, max_patch_count: int) -> None:
        self._fp32_encoder = load_encoder(patching.encoder, patching.input_px)
        self._int8_encoder = load_quantised_encoder(patching.encoder) if max_patch_count > FP32_SAMPLE_SIZE else None
        self._rows, self._count = np.empty((0, 0), np.float32), 0
        # Curation decides how many patches come, so the sample is those with the lowest random priorities so far.
        self._priorities = np.random.default_rng(0).permutation(max_patch_count).tolist()
        self._sample: dict[int, Pixels] = {}

    def add_patches(self, patches: Sequence[Pixels]) -> None:
        encoded = (self._int8_encoder or self._fp32_encoder)(np.stack(patches))
        if not self._count:  # one array, since joining the pieces would hold a huge slide twice
            self._rows = np.empty((len(self._priorities), encoded.shape[1]), np.float32)
        self._rows[self._count :][: len(encoded)] = encoded
        if self._int8_encoder:
            candidates = self._sample | dict(enumerate(patches, self._count))
            self._sample = {
                row: candidates[row] for row in sorted(candidates, key=self._priorities.__getitem__)[:FP32_SAMPLE_SIZE]
            }
        self._count += len(encoded)

    def finalize_features(self) -> Floats:
        features, sampled = self._rows[: self._count], [*self._sample]
        if sampled:
            exact = self._fp32_encoder(np.stack([*self._sample.values()]))
            features += (exact - features[sampled]).mean(axis=0)
            features[sampled] = exact
        return features
