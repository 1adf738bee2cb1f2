"""From a table's patients to the patches that a model learns from, read and screened as in service."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import FactValue
from gbm_cds.slide.arrays import Floats
from gbm_cds.slide.io.files import has_pixels, is_slide_record, read_slide_record
from gbm_cds.slide.recipe import SlideRecipe
from gbm_cds.training.slide.sampling import build_sampling_config, sample_patient
from gbm_cds.training.slide.table import SlidePatient
from gbm_cds.training.trainers import TrainingRequest


@dataclass(frozen=True)
class SlideCase:
    """What gets one label and one score: a patient's patches or, for the tumour filter, a single patch."""

    patient: str
    facts: Mapping[str, FactValue]
    label: bool
    # Patches by variants by features, the first variant being the patch as scanned. For fine-tuning, their pixels.
    patches: NDArray[Any]
    colours: Floats


@dataclass(frozen=True)
class SlideCohort:
    cases: list[SlideCase]
    slides: Counter[str]  # by format, or as REFUSED or UNSTORED
    recipe: SlideRecipe  # as it was followed
    # Patients whose `split` is test. They are not among `cases`, and only the final model scores them.
    external_cases: list[SlideCase] = field(default_factory=list)


def build_slide_cohort(
    labelled: Sequence[tuple[SlidePatient, bool | None]], recipe: SlideRecipe, request: TrainingRequest
) -> SlideCohort:
    """A label of None means that each patch takes its own, from the outline."""
    records = [row.path for patient, _ in labelled for row in patient.slides if is_slide_record(row.path)]
    if not all(has_pixels(read_slide_record(path)) for path in records):  # restaining some would mark them out
        recipe = recipe.model_copy(update={"variants": 0})
    cohort = SlideCohort([], Counter(), recipe)
    sampling = build_sampling_config(recipe, request, by_annotation=any(label is None for _, label in labelled))
    unaugmented = replace(sampling, recipe=recipe.model_copy(update={"variants": 0}))
    jobs = [(patient, unaugmented if _is_external(patient) else sampling) for patient, _ in labelled]
    samples = request.spread(sample_patient, jobs)
    owners: dict[tuple[str, ...], str] = {}
    for (patient, label), sample in zip(request.track(labelled, "Reading slides"), samples, strict=True):
        for digests, outcome in sample.outcomes.items():
            if owners.setdefault(digests, patient.id) != patient.id:
                raise InvalidInputError(f"In {request.table}, {patient.id} and {owners[digests]} have the same slide.")
            cohort.slides[outcome] += 1
        if not sample.sampled:
            continue
        patches, colours, inside = sample.sampled
        if sample.pixels:
            patches = np.load(sample.pixels, mmap_mode="r")
        case = SlideCase(patient.id, patient.facts, bool(label), patches, colours.mean(axis=0))
        patch_cases = (
            replace(case, label=bool(tumour), patches=patches[index : index + 1], colours=colours[index])
            for index, tumour in enumerate(inside)
        )
        (cohort.external_cases if _is_external(patient) else cohort.cases).extend(
            patch_cases if label is None else [case]
        )
    return cohort


def _is_external(patient: SlidePatient) -> bool:
    return patient.facts.get("split") == "test"
