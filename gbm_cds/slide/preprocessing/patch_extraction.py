"""The patches of one slide under one patching."""

import numpy as np

from gbm_cds.domain.errors import Abstention
from gbm_cds.slide.arrays import Integers, Mask, Pixels
from gbm_cds.slide.io.pixel_spacing import is_resolution_sufficient, snap_to_power_of_two
from gbm_cds.slide.io.pyramid import Pyramid
from gbm_cds.slide.preprocessing.curation import get_rejection_reason
from gbm_cds.slide.preprocessing.stain_augmentation import augment_stain
from gbm_cds.slide.preprocessing.stain_normalisation import TARGET_STAINS, StainProfile, estimate_stains
from gbm_cds.slide.preprocessing.tissue_mask import ThumbnailGrid, find_patch_corners
from gbm_cds.slide.recipe import Patching

STAIN_SAMPLE_PATCHES = 24


class PatchExtractor:
    def __init__(self, pyramid: Pyramid, grid: ThumbnailGrid, tissue: Mask, patching: Patching) -> None:
        scanned_microns, target_microns = pyramid.slide.microns_per_pixel, patching.microns_per_pixel
        if not is_resolution_sufficient(scanned_microns, target_microns):
            raise Abstention(
                f"It was scanned at {scanned_microns:.3g} µm a pixel, and {target_microns:g} or less is needed."
            )
        self.pyramid, self.patching = pyramid, patching
        self.side = round(patching.patch_px * snap_to_power_of_two(target_microns / scanned_microns))
        self.corners = find_patch_corners(pyramid.slide, grid, tissue, self.side)
        self._stains = self._estimate_slide_stains() if patching.vahadane else None

    def read_patch(self, corner: Integers) -> Pixels:
        size = self.patching.patch_px
        patch = self.pyramid.read_region(int(corner[0]), int(corner[1]), self.side, size)
        if patch.shape[:2] == (size, size):
            return patch
        return np.pad(patch, ((0, size - patch.shape[0]), (0, size - patch.shape[1]), (0, 0)), "reflect")

    def preprocess_patch(self, patch: Pixels, corner: Integers) -> Pixels:
        if self._stains:
            patch = self._stains.normalise_patch(patch)
        if not self.patching.variant:
            return patch
        seed = [self.patching.variant, int(self.pyramid.slide.digests[0][:8], 16), *corner.tolist()]
        return augment_stain(patch, np.random.default_rng(seed))

    def extract_patches(self, corners: Integers) -> Pixels:
        """Return the preprocessed patches at corners."""
        return np.stack([self.preprocess_patch(self.read_patch(corner), corner) for corner in corners])

    def _estimate_slide_stains(self) -> StainProfile:
        """Estimate the stains over the whole slide, since one patch may hold only one of them."""
        sample_corners = self.corners[:: max(1, len(self.corners) // STAIN_SAMPLE_PATCHES)]
        clean = [patch[::4, ::4] for patch in map(self.read_patch, sample_corners) if not get_rejection_reason(patch)]
        return estimate_stains(np.stack(clean)) if clean else TARGET_STAINS
