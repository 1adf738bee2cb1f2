"""The schema of `rules/pathology.toml`, which explains each key."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from gbm_cds.domain.record import Record
from gbm_cds.patients.text_extraction.vocabulary import Vocabulary, WordPattern

Section = Literal[
    "integrated",
    "final",
    "diagnosis",
    "result",
    "unlabelled",
    "comment",
    "stains",
    "specimen",
    "method",
    "history",
    "frozen",
    "gross",
    "ignored",
]


class LayoutPatterns(Record):
    addendum: WordPattern
    list_introduction: WordPattern
    neutral_label: WordPattern
    positive_list: WordPattern
    negative_list: WordPattern
    line_continuation: WordPattern
    procedure: WordPattern
    site_cue: WordPattern
    grade_label: WordPattern


class ModifierPatterns(Record):
    hedged: WordPattern
    general: WordPattern
    historical: WordPattern
    negated: WordPattern
    forward: WordPattern
    pseudo: WordPattern
    terminators: WordPattern


class DiagnosisPatterns(Record):
    lead_in: WordPattern
    conclusion: WordPattern
    revised: WordPattern
    function_word: WordPattern
    verb: WordPattern
    component: WordPattern
    grade: WordPattern
    other_grading: WordPattern
    high_grade: WordPattern


class ResultPatterns(Record):
    plain: WordPattern
    deny: WordPattern
    affirm: WordPattern
    positive: WordPattern
    deletion: WordPattern
    retention: WordPattern
    explanation: WordPattern
    adjunct: WordPattern


class PathologyRules(Record):
    spelling: tuple[str, ...]
    heading_spelling: tuple[str, ...]
    sections: dict[Section, WordPattern]
    layout: LayoutPatterns
    modifiers: ModifierPatterns
    diagnosis: DiagnosisPatterns
    results: ResultPatterns


@dataclass(frozen=True)
class ReportGrammar:
    """The vocabulary shared with clinicians' notes, and the rules that apply to reports on tissue alone."""

    vocabulary: Vocabulary
    rules: PathologyRules

    @cached_property
    def lexicon(self) -> list[tuple[str, str, re.Pattern[str]]]:
        """The kind, name and pattern of every token of a result phrase."""
        results = self.rules.results
        return [
            *(entry for entry in self.vocabulary.lexicon if entry[0] not in ("clinical", "working")),
            *((kind, "", getattr(results, kind)) for kind in ("plain", "deny", "affirm", "positive", "adjunct")),
            ("noun", "deletion", results.deletion),
            ("normal", "deletion", results.retention),
            ("grade", "", self.rules.diagnosis.grade),
        ]
