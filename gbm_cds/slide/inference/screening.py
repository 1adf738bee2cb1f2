"""Slide quality control: select the tissue that is usable for prediction, and check that there is enough of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import ndimage

from gbm_cds.domain.errors import Abstention
from gbm_cds.slide.arrays import Floats, Integers, Mask
from gbm_cds.slide.encoding.feature_bag import FeatureBag
from gbm_cds.slide.encoding.slide_reader import CachedSlideReader
from gbm_cds.slide.inference.aggregation import calibrate_scores
from gbm_cds.slide.inference.predictor import SlidePredictor
from gbm_cds.slide.preprocessing.curation import has_routine_colours
from gbm_cds.slide.recipe import SCREENING, Patching, PatchSelection


@dataclass(frozen=True)
class ScreeningThresholds:
    sharpness: float = 0.95  # a sharp patch falls below it under a Gaussian blur of about 1.6 µm
    max_blurred_fraction: float = 0.5
    nuclei_per_mm2: float = 1000
    # Beside a dense tumour, tissue with under this fraction of its nuclei is mostly brain, necrosis or blood.
    min_relative_density: float = 0.5
    densest_percentile: float = 90
    max_outlier_fraction: float = 1 / 3
    min_tissue_fraction: float = 0.8  # a patch with more glass is an outlier for that alone, so it is not counted
    tumour_mm2: float = 0.2  # one region, the least that the shipped models were validated on
    min_tumour_fraction: float = 0.05


SCREENING_THRESHOLDS = ScreeningThresholds()
TumourSource = Literal["outline", "filter", "cellular"]


@dataclass
class SlideScreening:
    """`flag_outliers` flags out-of-distribution features. Training passes None, since its table labels the tissue."""

    slide_reader: CachedSlideReader
    bags: dict[Patching, FeatureBag]
    flag_outliers: Callable[[Floats], Mask] | None
    tumour_filter: SlidePredictor | None

    @property
    def source(self) -> TumourSource:
        return "outline" if self.slide_reader.slide.outline else "filter" if self.tumour_filter else "cellular"

    def check_quality(self) -> None:
        """Abstain unless the slide as a whole passes quality control."""
        slide_reader, bag = self.slide_reader, self.bags[SCREENING]
        if not bag.examined_patch_count:
            raise Abstention("No piece of tissue 0.5 mm across was found on it.")
        if not has_routine_colours(slide_reader.thumbnail[slide_reader.tissue]):
            raise Abstention("Its colours are not those of H&E; send the H&E section.")
        if not len(bag.coords):
            raise Abstention("Its tissue is too sparse, or is covered by ink or debris.")
        if (blurred_fraction := 1 - self._sharp.mean()) > SCREENING_THRESHOLDS.max_blurred_fraction:
            raise Abstention(f"{blurred_fraction:.0%} of its tissue is out of focus; scan it again.")
        candidates = self._sharp & (
            slide_reader.grid.compute_overlap_fractions(self._get_candidate_mask(self.source), bag.coords, bag.side) > 0
        )
        solid = candidates & (
            slide_reader.grid.compute_overlap_fractions(slide_reader.tissue, bag.coords, bag.side)
            >= SCREENING_THRESHOLDS.min_tissue_fraction
        )
        candidates = solid if solid.any() else candidates
        if (
            candidates.any()
            and (outlier_fraction := 1 - self._in_distribution[candidates].mean())
            > SCREENING_THRESHOLDS.max_outlier_fraction
        ):
            raise Abstention(
                f"Its tissue is unlike the gliomas that the models learnt from ({outlier_fraction:.0%} of the patches "
                "looked at). It may be another organ or tumour, or an unusual preparation."
            )
        tumour, tissue = map(slide_reader.grid.compute_area_mm2, (self.get_mask("tumour"), slide_reader.tissue))
        if tumour < SCREENING_THRESHOLDS.tumour_mm2 or (
            self.source != "outline" and tumour < SCREENING_THRESHOLDS.min_tumour_fraction * tissue
        ):
            raise Abstention(f"It has too little usable tumour: {tumour:.2f} mm² in {tissue:.2f} mm² of tissue.")

    def get_mask(self, selection: PatchSelection) -> Mask:
        if selection == "tissue":
            return np.ones(self.slide_reader.grid.shape, bool)
        usable = self._rasterise_selection(self._sharp & self._in_distribution)
        return usable & self._get_candidate_mask(self.source if selection == "tumour" else selection)

    def select_patches(self, patching: Patching, selection: PatchSelection) -> Mask:
        """Return whether each patch of patching's bag lies in the mask of selection."""
        bag = self.bags[patching]
        return self.slide_reader.grid.compute_overlap_fractions(self.get_mask(selection), bag.coords, bag.side) >= 0.5

    def compute_removed_fractions(self) -> dict[str, float]:
        bag = self.bags[SCREENING]
        usable = self._sharp & self._in_distribution
        counts = bag.removed | {
            "blur": np.count_nonzero(~self._sharp),
            "unfamiliar": np.count_nonzero(self._sharp & ~self._in_distribution),
            "not_tumour": np.count_nonzero(usable & ~self.select_patches(SCREENING, "tumour")),
        }
        return {reason: round(float(count / bag.examined_patch_count), 4) for reason, count in counts.items()}

    def _get_candidate_mask(self, source: TumourSource) -> Mask:
        if source == "outline":
            return self.slide_reader.annotation_mask
        return self._filtered if source == "filter" else self._cellular

    @cached_property
    def _sharp(self) -> Mask:
        return self.bags[SCREENING].sharpness >= SCREENING_THRESHOLDS.sharpness

    @cached_property
    def _in_distribution(self) -> Mask:
        features = self.bags[SCREENING].features
        return ~self.flag_outliers(features) if self.flag_outliers and len(features) else np.ones(len(features), bool)

    @cached_property
    def _cellular(self) -> Mask:
        nuclei = self.bags[SCREENING].nuclei_per_mm2
        densest = (
            np.percentile(nuclei[self._sharp], SCREENING_THRESHOLDS.densest_percentile) if self._sharp.any() else 0
        )
        threshold = max(SCREENING_THRESHOLDS.nuclei_per_mm2, SCREENING_THRESHOLDS.min_relative_density * float(densest))
        bag = self.bags[SCREENING]
        return self._rasterise_selection(include_enclosed_patches(nuclei >= threshold, bag.coords // bag.side))

    @cached_property
    def _filtered(self) -> Mask:
        if not self.tumour_filter:
            raise Abstention("Its model needs a tumour filter; train and promote tumour_patches.")
        bag = self.bags[self.tumour_filter.patching]
        if not len(bag.coords):
            return np.zeros(self.slide_reader.grid.shape, bool)
        tumour = calibrate_scores(
            self.tumour_filter.head.score_bag(bag.features)[1], self.tumour_filter.settings.calibration
        )
        return self.slide_reader.grid.rasterise_patches(bag.coords[tumour > 0.5], bag.side) > 0

    def _rasterise_selection(self, selected: Mask) -> Mask:
        bag = self.bags[SCREENING]
        return self.slide_reader.grid.rasterise_patches(bag.coords[selected], bag.side) > 0


def include_enclosed_patches(selected: Mask, positions: Integers) -> Mask:
    """Add the patches that `selected` ones surround, or flank across at most two patches.

    Necrosis has as few nuclei as normal brain, but lies inside the tumour. `positions` are on the patch lattice.
    """
    if not selected.any():
        return selected
    columns, rows = positions.T + 1
    lattice = np.zeros((rows.max() + 2, columns.max() + 2), bool)
    lattice[rows, columns] = selected
    return np.asarray(ndimage.binary_fill_holes(ndimage.binary_closing(lattice, np.ones((3, 3))))[rows, columns])
