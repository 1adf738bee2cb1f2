"""The words that the reader of free text knows: the `wording` tables of `rules/hl7.toml`, which explain each key."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PositiveFloat, model_validator

from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.domain.record import Record


def _compile_word_pattern(words: Any) -> re.Pattern[str]:
    if isinstance(words, re.Pattern):
        return words
    alternatives = [words] if isinstance(words, str) else words
    if not isinstance(alternatives, list) or not all(isinstance(alternative, str) for alternative in alternatives):
        raise ValueError("expected a regular expression, or a list of them")
    try:
        for alternative in alternatives:
            if re.compile(alternative).fullmatch(""):
                raise ValueError(f"{alternative!r} matches empty text")
        # Whole words only: neither end may fall between two letters or digits.
        edge = r"(?:(?<![^\W_])|(?![^\W_]))"
        return re.compile(f"{edge}(?:{'|'.join(alternatives) or '(?!)'}){edge}", re.IGNORECASE)
    except (re.error, OverflowError) as error:
        raise ValueError(f"not a regular expression ({error})") from error


WordPattern = Annotated[re.Pattern[str], BeforeValidator(_compile_word_pattern)]
NEVER_MATCHES = _compile_word_pattern([])
SectionRole = Literal["ignored", "history", "method", "specimen", "stains", "comment", "integrated", "result"]


def _check_value(fact: str, value: str | None = None) -> None:
    if fact not in FACT_DEFINITIONS:
        raise ValueError(f"{fact!r} is not a fact; choose one of {', '.join(FACT_DEFINITIONS)}")
    if value is not None and value not in FACT_DEFINITIONS[fact].choices:
        raise ValueError(f"{fact} can't be {value!r}; choose one of {', '.join(FACT_DEFINITIONS[fact].choices)}")


class Alteration(Record):
    """Words for one kind of change in a gene."""

    noun: WordPattern
    altered: WordPattern
    normal: WordPattern = NEVER_MATCHES


class MarkerRule(Record):
    fact: str
    names: WordPattern
    alteration: str
    values: tuple[str, str]  # altered, normal
    specific: bool = False
    name_says_change: bool = False
    variants: WordPattern = NEVER_MATCHES
    variants_for_normal: int = 1
    altered_needs: WordPattern | None = None
    unsure: WordPattern = NEVER_MATCHES
    stain_shows: tuple[str, ...] = ()
    pair: str | None = None
    both_needed_for: str | None = None

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        for value in (*self.values, *self.stain_shows, self.both_needed_for):
            _check_value(self.fact, value)
        if self.unsure.pattern != NEVER_MATCHES.pattern:
            _check_value(self.fact, "indeterminate")
        return self


class CuePatterns(Record):
    doubt: WordPattern
    general: WordPattern
    relative: WordPattern
    unsettled: WordPattern
    earlier: WordPattern
    planned: WordPattern
    course: WordPattern
    preoperative: WordPattern
    caveat: WordPattern
    retraction: WordPattern
    revision: WordPattern
    regraded: WordPattern
    failure: WordPattern
    tumour_free: WordPattern
    recurrent: WordPattern
    residual: WordPattern
    working: WordPattern
    runs_on: WordPattern
    carries_on: WordPattern


class PolarityPatterns(Record):
    deny: WordPattern
    negative: WordPattern
    affirm: WordPattern
    positive: WordPattern
    found: WordPattern


class NeutralPatterns(Record):
    plain: WordPattern
    assay: WordPattern
    material: WordPattern
    tumour: WordPattern
    clinical: WordPattern
    other_subjects: WordPattern


class ContextPatterns(Record):
    glioma: WordPattern
    brain: WordPattern
    other_tumour: WordPattern
    other_site: WordPattern
    stain: WordPattern
    molecular: WordPattern
    pathology: WordPattern
    imaging: WordPattern
    note: WordPattern
    operative_note: WordPattern
    brain_tumour: WordPattern
    generic_label: WordPattern
    test_purpose: WordPattern
    addendum: WordPattern
    resection: WordPattern
    biopsy: WordPattern


class NumberPatterns(Record):
    grade: WordPattern
    ki67: WordPattern
    karnofsky: WordPattern
    ecog: WordPattern


_MAX_MEMOISED_TEXTS = 2048
Choices = dict[str, dict[str, WordPattern]]  # by fact, then by value


class SteroidRule(Record):
    names: WordPattern
    dexamethasone_mg: PositiveFloat  # the equivalent of 1 mg


class TherapyPatterns(Record):
    radiotherapy: WordPattern
    chemotherapy: WordPattern
    start: WordPattern
    stop: WordPattern
    given: WordPattern
    ongoing: WordPattern
    filler: WordPattern
    interrupted: WordPattern
    no_steroids: WordPattern
    not_systemic: WordPattern
    irregular: WordPattern
    drugs: dict[str, WordPattern]
    steroids: dict[str, SteroidRule]
    frequencies: dict[PositiveFloat, WordPattern]  # by doses a day

    @model_validator(mode="after")
    def _validate_drugs(self) -> Self:
        for drug in self.drugs:
            _check_value("drug_start", drug)
        return self

    def find_drugs(self, text: str) -> list[str]:
        return [drug for drug, pattern in self.drugs.items() if pattern.search(text)]

    def find_steroid(self, text: str) -> SteroidRule | None:
        return next((steroid for steroid in self.steroids.values() if steroid.names.search(text)), None)

    def is_antitumour_therapy(self, text: str) -> bool:
        return bool(self.radiotherapy.search(text) or self.chemotherapy.search(text) or self.find_drugs(text))

    def is_mentioned(self, text: str) -> bool:
        return self.is_antitumour_therapy(text) or bool(self.find_steroid(text) or self.no_steroids.search(text))

    def compute_daily_dose(self, steroid: SteroidRule, dose_mg: float, schedule: str) -> float | None:
        """Return mg of dexamethasone a day, or None unless `schedule` gives a regular frequency."""
        frequency = next((count for count, pattern in self.frequencies.items() if pattern.search(schedule)), None)
        if not frequency or self.irregular.search(schedule):
            return None
        daily_mg = round(dose_mg * frequency * steroid.dexamethasone_mg, 2)
        return daily_mg if FACT_DEFINITIONS["steroid_dose_mg"].is_valid(daily_mg) else None


class Vocabulary(Record):
    headings: dict[SectionRole, WordPattern]
    cues: CuePatterns
    signs: PolarityPatterns
    known: NeutralPatterns
    context: ContextPatterns
    numbers: NumberPatterns
    diagnoses: dict[str, WordPattern]
    traits: Choices
    phrases: Choices
    events: dict[str, WordPattern]
    therapy: TherapyPatterns
    procedure_codes: dict[Literal["resection", "biopsy", "radiotherapy"], WordPattern]
    alterations: dict[str, Alteration]
    markers: dict[str, MarkerRule]

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        for fact, values in (("diagnosis", self.diagnoses), *self.traits.items(), *self.phrases.items()):
            for value in values:
                _check_value(fact, value)
        for fact in self.events:
            if fact not in FACT_DEFINITIONS or FACT_DEFINITIONS[fact].value_type != "date":
                raise ValueError(f"the event {fact!r} is not one of the facts that are dates")
        for name, marker in self.markers.items():
            if marker.alteration not in self.alterations:
                raise ValueError(f"marker {name} names an alteration that is not defined")
            if marker.pair and marker.pair not in self.markers:
                raise ValueError(f"marker {name} is paired with one that is not defined")
        return self

    @cached_property
    def subjects(self) -> list[tuple[str, str, re.Pattern[str]]]:
        """What a statement on tissue can be about, as kind, name and words."""
        return [
            *(("marker", name, marker.names) for name, marker in self.markers.items()),
            *(("diagnosis", name, words) for name, words in self.diagnoses.items()),
            ("grade", "", self.numbers.grade),
            ("ki67", "", self.numbers.ki67),
        ]

    @cached_property
    def lexicon(self) -> list[tuple[str, str, re.Pattern[str]]]:
        """Every word that such a statement may hold."""
        methods = (("stain", self.context.stain), ("molecular", self.context.molecular))
        cues = (("unsettled", self.cues.unsettled), ("working", self.cues.working))
        return [
            *self.subjects,
            *((kind, "", words) for kind, words in (*self.signs, *self.known, *methods, *cues)),
            *((kind, name, words) for name, alteration in self.alterations.items() for kind, words in alteration),
            *(("variant", name, marker.variants) for name, marker in self.markers.items()),
            *(("unsure", name, marker.unsure) for name, marker in self.markers.items()),
            *(("tumour", "", words) for values in self.traits.values() for words in values.values()),
            *(("tumour", "", words) for words in (self.context.brain, self.context.resection, self.context.biopsy)),
            *(("tumour", "", words) for words in (self.cues.recurrent, self.cues.residual)),
        ]

    def names_subject(self, text: str) -> bool:
        return any(words.search(text) for _, _, words in self.subjects)

    def names_marker(self, text: str) -> bool:
        return any(marker.names.search(text) for marker in self.markers.values())

    @cached_property
    def _cue_results(self) -> dict[int, bool]:
        return {}

    def has_cue(self, text: str) -> bool:
        """Return whether `text` may state any fact. It is memoised, since a feed repeats the same few labels."""
        results, key = self._cue_results, hash(text)
        if (result := results.get(key)) is None:
            if len(results) >= _MAX_MEMOISED_TEXTS:
                results.clear()
            cues: tuple[re.Pattern[str], ...] = (
                self.context.glioma,
                self.context.brain,
                self.context.other_tumour,
                self.cues.course,
            )
            cues += tuple(dict(self.numbers).values())
            result = self.names_subject(text) or any(cue.search(text) for cue in cues) or self.mentions_treatment(text)
            results[key] = result
        return result

    def mentions_treatment(self, text: str) -> bool:
        patterns = (
            *self.events.values(),
            *(pattern for values in self.phrases.values() for pattern in values.values()),
        )
        return self.therapy.is_mentioned(text) or any(pattern.search(text) for pattern in patterns)

    def has_negation(self, text: str) -> bool:
        return bool(self.signs.deny.search(text) or self.signs.negative.search(text))

    def has_hedge(self, text: str) -> bool:
        """Whether the text is unsure, or is about something other than this patient."""
        return any(cue.search(text) for cue in (self.cues.doubt, self.cues.general, self.cues.relative))
