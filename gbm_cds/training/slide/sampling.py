"""Sample one patient's patches, screened as in service. The result is the same on any worker."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.slide import Slide
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.models.registry import ModelVersion
from gbm_cds.slide.arrays import Floats, Mask
from gbm_cds.slide.encoding.slide_reader import CachedSlideReader
from gbm_cds.slide.inference.catalog import TUMOUR_FILTER
from gbm_cds.slide.inference.predictor import SlidePredictor, load_predictor
from gbm_cds.slide.inference.screening import SlideScreening
from gbm_cds.slide.io.files import create_geojson_annotation, is_slide_record
from gbm_cds.slide.preprocessing import patch_statistics
from gbm_cds.slide.preprocessing.curation import get_rejection_reason
from gbm_cds.slide.recipe import SCREENING, Patching, SlideRecipe
from gbm_cds.slide.selection import SlideRules
from gbm_cds.training.slide.paths import load_slides
from gbm_cds.training.slide.table import SlidePatient
from gbm_cds.training.trainers import TrainingRequest

REFUSED, UNSTORED = "refused", "unstored"


@dataclass(frozen=True)
class SamplingConfig:
    recipe: SlideRecipe
    rules: SlideRules
    filter_model: ModelVersion | None
    by_annotation: bool  # whether each patch takes its label from the outline
    features: Path
    checkpoints: Path
    seed: int

    @property
    def tumour_filter(self) -> SlidePredictor | None:
        return load_predictor(self.filter_model) if self.filter_model else None

    @property
    def variants(self) -> list[Patching]:
        count = 0 if self.recipe.fine_tune else self.recipe.variants + 1
        return [self.recipe.patching.model_copy(update={"variant": number}) for number in range(count)]

    @property
    def patchings(self) -> list[Patching]:
        return [SCREENING, *([self.tumour_filter.patching] if self.tumour_filter else []), *self.variants]


class SampledPatches(NamedTuple):
    patches: NDArray[Any]
    colours: Floats
    inside: Mask  # the outline


@dataclass(frozen=True)
class PatientSample:
    outcomes: dict[tuple[str, ...], str]  # by a slide's digests: its format if it was used, else REFUSED or UNSTORED
    sampled: SampledPatches | None = None
    pixels: Path | None = None  # in place of the patches, for fine-tuning: a cohort's pixels don't fit in memory


def build_sampling_config(recipe: SlideRecipe, request: TrainingRequest, by_annotation: bool = False) -> SamplingConfig:
    site, checkpoints = request.site, request.checkpoints.absolute()
    model = None if by_annotation else site.models.select_model(TUMOUR_FILTER)
    features = (site.root or checkpoints).absolute() / "features"
    return SamplingConfig(
        recipe, site.load_rules("slides", SlideRules), model, by_annotation, features, checkpoints, request.seed
    )


def sample_patient(job: tuple[SlidePatient, SamplingConfig]) -> PatientSample:
    patient, sampling = job
    outcomes, parts = {}, []
    for slide, features in {entry[0].digests: entry for entry in _iter_slides(patient, sampling)}.values():
        try:
            with CachedSlideReader(slide, features) as section:
                parts.append(_sample_patches(section, sampling))
            outcomes[slide.digests] = str(slide.format)
        except Abstention:
            outcomes[slide.digests] = REFUSED
        except FileNotFoundError:
            outcomes[slide.digests] = UNSTORED
    if not parts:
        return PatientSample(outcomes)
    key = hashlib.sha256(repr(list(outcomes)).encode()).hexdigest()[:32]
    count = sum(len(part.patches) for part in parts)
    selected = np.sort(_create_rng(sampling, key).permutation(count)[: sampling.recipe.most_patches])
    sampled = SampledPatches(*(np.concatenate(column)[selected] for column in zip(*parts, strict=True)))
    if not sampling.recipe.fine_tune:
        return PatientSample(outcomes, sampled)
    with write_atomically(pixels := sampling.checkpoints / f"{key}.npy") as staging_path:
        np.save(staging_path, sampled.patches)
    return PatientSample(outcomes, sampled._replace(patches=np.empty(0)), pixels)


def _iter_slides(patient: SlidePatient, sampling: SamplingConfig) -> Iterator[tuple[Slide, Path]]:
    """Yield each slide of `patient` with the directory of its features."""
    for row in patient.slides:
        for slide in load_slides(row.path, sampling.rules, row.microns_per_pixel):
            annotated = (
                slide.model_copy(update={"outline": create_geojson_annotation(row.annotation)})
                if row.annotation
                else slide
            )
            yield annotated, row.path.parent if is_slide_record(row.path) else sampling.features


def _sample_patches(section: CachedSlideReader, sampling: SamplingConfig) -> SampledPatches:
    recipe = sampling.recipe
    screening = SlideScreening(section, section.load_bags(sampling.patchings), None, sampling.tumour_filter)
    screening.check_quality()
    if extractor := section.get_patch_extractor(recipe.patching) if recipe.fine_tune else None:
        corners, side = extractor.corners, extractor.side
    else:
        corners, side = screening.bags[recipe.patching].coords, screening.bags[recipe.patching].side
    selected_mask = section.grid.compute_overlap_fractions(screening.get_mask(recipe.selection), corners, side) >= 0.5
    order: Any = _create_rng(sampling, section.slide.digests[0]).permutation(np.flatnonzero(selected_mask))
    if extractor:
        order = (
            index
            for index in order
            if not get_rejection_reason(extractor.read_patch(corners[index]), recipe.patching.ink_filter)
        )
    if not (rows := list(islice(order, recipe.most_patches))):
        raise Abstention("No patch is left.")
    inside = (
        section.grid.compute_overlap_fractions(section.annotation_mask, corners[rows], side)
        if sampling.by_annotation
        else np.zeros(len(rows))
    )
    if extractor:
        colours = np.stack([patch_statistics.measure_colour(extractor.read_patch(corner)) for corner in corners[rows]])
        return SampledPatches(extractor.extract_patches(corners[rows]), colours, inside >= 0.5)
    features = np.stack([screening.bags[variant].features[rows] for variant in sampling.variants], 1)
    return SampledPatches(features.astype(np.float16), screening.bags[recipe.patching].colours[rows], inside >= 0.5)


def _create_rng(sampling: SamplingConfig, digest: str) -> np.random.Generator:
    return np.random.default_rng([sampling.seed, int(digest[:16], 16)])
