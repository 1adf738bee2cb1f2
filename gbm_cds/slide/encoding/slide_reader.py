"""A slide reader with lazy, cached derived data.

Under a prefix of the slide's digest, a features directory holds all that training needs once the pixels are
deleted: a bag for each patching, the thumbnail, the mask of any annotation, and the slide's record.
"""

import hashlib
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.progress import ProgressTracker, track_silently
from gbm_cds.domain.slide import Slide
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.slide.arrays import Mask, Pixels
from gbm_cds.slide.encoding.feature_bag import FeatureBag, read_bag, write_bag
from gbm_cds.slide.io.annotations import rasterise_annotation
from gbm_cds.slide.io.files import RECORD_SUFFIX
from gbm_cds.slide.io.pyramid import Pyramid
from gbm_cds.slide.preprocessing.patch_extraction import PatchExtractor
from gbm_cds.slide.preprocessing.tissue_mask import ThumbnailGrid, find_tissue, read_thumbnail
from gbm_cds.slide.recipe import Patching

FEATURES_VERSION = 1  # raise it with any change to tissue, curation, traits, stains or the encoder's calibration


def get_record_path(features_directory: Path, slide: Slide) -> Path:
    """Return the path of slide's record, which exists once its features do. An unreadable slide has none."""
    return features_directory / f"{slide.digests[0][:32]}{RECORD_SUFFIX}"


def extract_slide_bag(slide: Slide, patching: Patching, track: ProgressTracker = track_silently) -> FeatureBag:
    with CachedSlideReader(slide) as slide_reader:
        return slide_reader.load_bags([patching], track)[patching]


class CachedSlideReader(Pyramid):
    def __init__(self, slide: Slide, cache_directory: Path | None = None) -> None:
        super().__init__(slide)
        self.grid = ThumbnailGrid.from_slide(slide)
        self._cache_directory = cache_directory
        self._extractors: dict[Patching, PatchExtractor] = {}

    @cached_property
    def thumbnail(self) -> Pixels:
        return self._load_cached_image("thumbnail", lambda: read_thumbnail(self, self.grid))

    @cached_property
    def tissue(self) -> Mask:
        return find_tissue(self.thumbnail)

    @cached_property
    def annotation_mask(self) -> Mask:
        if not (annotation := self.slide.outline):
            raise Abstention("Its model needs a pathologist's outline of the tumour.")
        key = repr((annotation.digest, annotation.numbers))
        return (
            self._load_cached_image(
                key, lambda: rasterise_annotation(self.slide, self.grid).astype(np.uint8) * np.uint8(255)
            )
            > 0
        )

    def get_patch_extractor(self, patching: Patching) -> PatchExtractor:
        if patching not in self._extractors:
            self._extractors[patching] = PatchExtractor(self, self.grid, self.tissue, patching)
        return self._extractors[patching]

    def has_bag(self, patching: Patching) -> bool:
        path = self._get_bag_path(patching)
        return bool(path and path.exists())

    def load_bags(
        self, patchings: Iterable[Patching], track: ProgressTracker = track_silently
    ) -> dict[Patching, FeatureBag]:
        from gbm_cds.slide.encoding.feature_extraction import (
            extract_bags,  # so that `get_record_path` doesn't bring torch with it
        )

        paths = {patching: self._get_bag_path(patching) for patching in patchings}
        bags = {patching: read_bag(path) for patching, path in paths.items() if path and path.exists()}
        if extractors := {patching: self.get_patch_extractor(patching) for patching in paths if patching not in bags}:
            for patching, bag in extract_bags(extractors, track).items():
                bags[patching] = bag
                if path := paths[patching]:
                    with write_atomically(path) as staging_path:
                        write_bag(bag, patching, staging_path)
        return bags

    def save_record(self, path: Path | None = None) -> None:
        """Write the slide's record. Call after `load_bags`, since the record marks the bags as complete."""
        if self._cache_directory:
            with write_atomically(path or get_record_path(self._cache_directory, self.slide)) as staging_path:
                staging_path.write_bytes(self.slide.model_dump_json().encode())

    def _load_cached_image(self, key: str, create_image: Callable[[], Pixels]) -> Pixels:
        path = self._get_cache_path(key, ".png")
        if path and path.exists():
            with Image.open(path) as image:
                return np.array(image)
        pixels = create_image()
        if path:
            with write_atomically(path) as staging_path:
                Image.fromarray(pixels).save(staging_path, compress_level=1)
        return pixels

    def _get_bag_path(self, patching: Patching) -> Path | None:
        return self._get_cache_path(patching.model_dump_json(), ".h5")

    def _get_cache_path(self, content_key: str, suffix: str) -> Path | None:
        slide = self.slide
        key = repr((FEATURES_VERSION, slide.digests, slide.microns_per_pixel, content_key))
        name = f"{slide.digests[0][:32]}-{hashlib.sha256(key.encode()).hexdigest()[:16]}{suffix}"
        return self._cache_directory / name if self._cache_directory else None
