"""Classify each series of a study from its header, its description and its acquisition order."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import Field

from gbm_cds.domain.patterns import Pattern
from gbm_cds.domain.record import Record
from gbm_cds.domain.sequences import SequenceName

Weighting = Literal["t1", "t2", "flair"]

CSF_T1_MS = 4300
# The range of a FLAIR's inversion time over the one that nulls CSF. Double inversion recovery has about 1.3.
FLAIR_INVERSION_RATIOS = (0.7, 1.2)
# A shorter inversion time with a long repetition time nulls fat.
MAX_STIR_INVERSION_MS = 300


class WeightingRule(Record):
    weighting: Weighting = Field(alias="is")
    name: Pattern


class ContrastRules(Record):
    either: Pattern
    before: Pattern
    after: Pattern
    given_by: Pattern
    navigation: Pattern
    late: Pattern
    axial: Pattern
    no_agent: Pattern


class SeriesChoiceRules(Record):
    unsuitable: Pattern
    least_extent_mm: float
    thickest_step_mm: float


class TimingRules(Record):
    flair_least_inversion: float
    long_least_repetition: float
    long_least_echo: float
    short_most_echo: float
    t1_most_repetition: float


class SequenceRules(Record):
    other: Pattern
    other_image_types: frozenset[str]
    weighting: tuple[WeightingRule, ...]
    contrast: ContrastRules
    choice: SeriesChoiceRules
    timing: TimingRules

    def is_other_image_type(self, image_type: Sequence[str]) -> bool:
        values = (value.upper().replace("_", " ") for value in image_type)
        return any(value in self.other_image_types or value.endswith("MAP") for value in values)


@dataclass(frozen=True)
class SeriesAttributes:
    description: str
    image_type: tuple[str, ...] = ()
    scanning_sequence: tuple[str, ...] = ()
    repetition_ms: float | None = None
    echo_ms: float | None = None
    inversion_ms: float | None = None
    contrast_agent: str = ""
    is_weighted_image: bool = True

    @property
    def name(self) -> str:
        return unicodedata.normalize("NFKC", self.description).replace("_", " ").strip()


class SequenceClassification(NamedTuple):
    sequence: SequenceName | None
    guessed: bool = False  # a T1c from the order of the protocol alone, or a FLAIR from its timing alone


def classify_sequences(study: Sequence[SeriesAttributes], rules: SequenceRules) -> list[SequenceClassification]:
    """`study` is in the order of acquisition."""
    weightings = [_classify_weighting(series, rules) for series in study]
    t1_series = [series for series, weighting in zip(study, weightings, strict=True) if weighting == "t1"]
    # Some scanners copy the agent into every series of a study, and then it tells nothing.
    compared = t1_series if len(t1_series) > 1 else study
    agent_is_informative = len(study) == 1 or not all(
        _has_contrast_agent(series, rules.contrast) for series in compared
    )
    stated = [
        _get_stated_contrast(series, rules.contrast, agent_is_informative) if weighting else None
        for series, weighting in zip(study, weightings, strict=True)
    ]
    classifications: list[SequenceClassification] = []
    for index, (series, weighting) in enumerate(zip(study, weightings, strict=True)):
        earlier = list(zip(study, classifications, strict=False))
        if weighting != "t1":
            is_unnamed_flair = weighting == "flair" and _match_weighting_name(series, rules) != "flair"
            classifications.append(SequenceClassification(weighting, is_unnamed_flair))
        elif stated[index] is not None:
            classifications.append(SequenceClassification("t1c" if stated[index] else "t1"))
        elif (False, "t1") in zip(stated[index:], weightings[index:], strict=True):
            classifications.append(SequenceClassification("t1"))
        elif True in stated[:index]:
            classifications.append(SequenceClassification("t1c"))
        elif (len(t1_series) == 1 and _has_contrast_agent(series, rules.contrast)) or _is_usually_post_contrast(
            series, earlier, True in stated[index:], rules.contrast
        ):
            classifications.append(SequenceClassification("t1c", guessed=True))
        else:
            classifications.append(SequenceClassification("t1"))
    return classifications


def classify_description(description: str, rules: SequenceRules) -> SequenceName | None:
    """Return the sequence that `description` states, without a guess."""
    sequence, guessed = classify_sequences([SeriesAttributes(description)], rules)[0]
    return "t1" if guessed and sequence == "t1c" else sequence


def _match_weighting_name(series: SeriesAttributes, rules: SequenceRules) -> Weighting | None:
    return next((rule.weighting for rule in rules.weighting if rule.name.search(series.name)), None)


def _is_csf_nulled(repetition_ms: float, inversion_ms: float) -> bool:
    null_point_ms = CSF_T1_MS * math.log(2 / (1 + math.exp(-repetition_ms / CSF_T1_MS)))
    return FLAIR_INVERSION_RATIOS[0] <= inversion_ms / null_point_ms <= FLAIR_INVERSION_RATIOS[1]


def _classify_weighting(series: SeriesAttributes, rules: SequenceRules) -> Weighting | None:
    if rules.other.search(series.name) or rules.is_other_image_type(series.image_type) or not series.is_weighted_image:
        return None
    named = _match_weighting_name(series, rules)
    timing, repetition, echo = rules.timing, series.repetition_ms, series.echo_ms
    if not (repetition and echo):
        return named
    if echo >= timing.long_least_echo and repetition >= timing.long_least_repetition:
        if series.inversion_ms:  # a short inversion time is STIR
            is_flair = named == "flair" or _is_csf_nulled(repetition, series.inversion_ms)
            return "flair" if is_flair and series.inversion_ms >= timing.flair_least_inversion else None
        if named == "flair":  # some scanners leave the inversion time out
            return named
        return None if "EP" in series.scanning_sequence and not named else "t2"
    if echo > timing.short_most_echo:
        return named
    if series.inversion_ms:
        is_stir = series.inversion_ms <= MAX_STIR_INVERSION_MS and repetition >= timing.long_least_repetition
        return None if is_stir else "t1"
    if repetition > timing.t1_most_repetition:  # proton density, unless the name says that it is prepared
        return "t1" if named in ("t1", "flair") else None
    return "t1" if named == "t1" or (not named and "SE" in series.scanning_sequence) else None


def _has_contrast_agent(series: SeriesAttributes, rules: ContrastRules) -> bool:
    return bool(series.contrast_agent) and not rules.no_agent.search(series.contrast_agent)


def _get_stated_contrast(series: SeriesAttributes, rules: ContrastRules, agent_is_informative: bool) -> bool | None:
    remainder, before_count = rules.before.subn(" ; ", series.name)
    if bool(before_count) != bool(rules.after.search(remainder)) and not rules.either.search(series.name):
        return not before_count
    return True if agent_is_informative and _has_contrast_agent(series, rules) else None


def _is_usually_post_contrast(
    series: SeriesAttributes,
    earlier: Sequence[tuple[SeriesAttributes, SequenceClassification]],
    stated_later: bool,
    rules: ContrastRules,
) -> bool:
    if any(
        classification.sequence == "t1c" or rules.given_by.search(attributes.name)
        for attributes, classification in earlier
    ):
        return True
    t1_names = [attributes.name for attributes, classification in earlier if classification.sequence == "t1"]
    if rules.navigation.search(series.name):
        return bool(t1_names) or not stated_later
    repeated = rules.axial.search(series.name) and any(rules.axial.search(name) for name in t1_names)
    return bool(repeated or (t1_names and rules.late.search(series.name)))
