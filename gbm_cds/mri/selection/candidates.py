"""Select the best series of each sequence."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.images import Instance
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.domain.stack import Stack, format_series_title
from gbm_cds.mri.io.stacking import build_stack
from gbm_cds.mri.selection.classification import (
    SequenceClassification,
    SequenceRules,
    SeriesAttributes,
    SeriesChoiceRules,
    classify_sequences,
)

WHOLE_BRAIN_MM = 120
WATER_TYPES = frozenset(("W", "WATER"))


@dataclass(frozen=True)
class SeriesCandidate:
    """One MR series: a usable stack, or what is wrong with it."""

    first_instance: Instance
    sequence: SequenceName | None
    guessed: bool
    original: bool
    stack: Stack | None = None
    problem: str | None = None

    @property
    def title(self) -> str:
        return format_series_title(self.first_instance.series_number, self.first_instance.series_description)


def list_series_candidates(instances: Sequence[Instance], rules: SequenceRules) -> list[SeriesCandidate]:
    by_series = defaultdict(list)
    for instance in sorted(instances, key=lambda item: (item.series_number, item.series_uid, item.number, item.uid)):
        if instance.acquisition:
            by_series[instance.series_uid].append(instance)
    study = [_select_main_component(series, rules) for series in by_series.values()]
    sequences = classify_sequences([_collect_series_attributes(series) for series in study], rules)
    return [
        _build_candidate(series, _get_assigned_sequence(series[0]) or sequence, rules.choice)
        for series, sequence in zip(study, sequences, strict=True)
    ]


def select_best_candidate(candidates: Sequence[SeriesCandidate], sequence: SequenceName) -> SeriesCandidate | None:
    """Rank by manual assignment, whole-brain coverage, stated contrast, original image type, resolution, axial
    orientation and order.
    """
    ranked = [
        (
            (
                bool(candidate.first_instance.assigned),
                stack.min_extent_mm >= WHOLE_BRAIN_MM,
                not candidate.guessed,
                candidate.original,
                -math.floor(max(stack.spacing_mm) / 2),
                abs(stack.normal[2]) > 0.7,
                order,
            ),
            candidate,
        )
        for order, candidate in enumerate(candidates)
        if candidate.sequence == sequence and (stack := candidate.stack)
    ]
    return max(ranked, key=lambda entry: entry[0])[1] if ranked else None


def _select_main_component(series: Sequence[Instance], rules: SequenceRules) -> list[Instance]:
    """Return the images of one type from a series that mixes several, preferring Dixon's water to its in-phase."""

    def get_types(instance: Instance) -> list[tuple[str, ...]]:
        planes = instance.acquisition.planes if instance.acquisition else ()
        return [plane.frame_type or instance.image_type for plane in planes]

    counts = Counter(kind for item in series for kind in get_types(item) if not rules.is_other_image_type(kind))
    if not counts:
        return list(series)
    main_type = max(counts, key=lambda kind: (counts[kind], bool(WATER_TYPES.intersection(kind))))
    # A type that is rarer than the main one is no component: some scanners mark a few slices differently.
    selected_types = {kind for kind, count in counts.items() if kind == main_type or count < counts[main_type]}
    selected = []
    for item in series:
        assert item.acquisition
        planes = [
            plane
            for plane, kind in zip(item.acquisition.planes, get_types(item), strict=True)
            if kind in selected_types
        ]
        if planes:
            acquisition = item.acquisition.model_copy(update={"planes": tuple(planes)})
            selected.append(item.model_copy(update={"acquisition": acquisition}))
    return selected


def _get_assigned_sequence(image: Instance) -> SequenceClassification | None:
    return SequenceClassification(None if image.assigned == "other" else image.assigned) if image.assigned else None


def _collect_series_attributes(series: Sequence[Instance]) -> SeriesAttributes:
    middle = series[len(series) // 2]
    assert middle.acquisition
    echoes = [plane.echo_ms or 0 for item in series if item.acquisition for plane in item.acquisition.planes]
    return SeriesAttributes(
        middle.series_description,
        middle.image_type,
        middle.acquisition.scanning_sequence,
        middle.acquisition.repetition_ms,
        max(echoes, default=None),
        middle.acquisition.inversion_ms,
        middle.acquisition.contrast_agent,
        middle.acquisition.is_weighted_image,
    )


def _build_candidate(
    series: Sequence[Instance], recognised: SequenceClassification, rules: SeriesChoiceRules
) -> SeriesCandidate:
    sequence, guessed = recognised
    first = series[0]
    title = format_series_title(first.series_number, first.series_description)
    original = "DERIVED" not in first.image_type
    if not sequence:
        return SeriesCandidate(first, None, guessed, original)
    try:
        if rules.unsuitable.search(first.series_description.replace("_", " ")):
            raise InvalidInputError(f"{title} is of a kind that the network wasn't trained on")
        stack = build_stack(series, "shortest" if sequence in ("t1", "t1c") else "longest")
        if stack.min_extent_mm < rules.least_extent_mm:
            raise InvalidInputError(f"{title} covers only {stack.min_extent_mm:.0f} mm")
        if stack.step_mm > rules.thickest_step_mm:
            raise InvalidInputError(f"{title} has slices {stack.step_mm:.1f} mm apart")
    except InvalidInputError as error:
        return SeriesCandidate(first, sequence, guessed, original, problem=str(error))
    return SeriesCandidate(first, sequence, guessed, original, stack)
