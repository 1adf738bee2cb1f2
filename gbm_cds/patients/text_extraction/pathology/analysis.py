"""What each sentence of a report states, before the sentences are weighed against each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gbm_cds.patients.text_extraction.claims import AmbiguousTextError, Claim
from gbm_cds.patients.text_extraction.pathology.diagnoses import (
    extract_diagnosis,
    extract_grade,
    find_grade_mentions,
    find_tumour_mentions,
)
from gbm_cds.patients.text_extraction.pathology.markers import MOLECULAR, STAIN
from gbm_cds.patients.text_extraction.pathology.modifiers import Modifier, find_modifiers, mask_pseudo_triggers
from gbm_cds.patients.text_extraction.pathology.results import extract_results
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar
from gbm_cds.patients.text_extraction.pathology.sections import DIAGNOSIS_SECTIONS, RESULT_SECTIONS, ReportSentence
from gbm_cds.patients.text_extraction.sentence import MAX_SENTENCE_LENGTH
from gbm_cds.patients.text_extraction.tokens import ADJECTIVES, NEGATIONS, filter_tokens, split_tokens

MAX_OPTION_LENGTH = 30


@dataclass(eq=False)
class SentenceAnalysis:
    sentence: ReportSentence
    named_facts: set[str] = field(default_factory=set)  # those that it speaks of, whether or not it gives their values
    modifiers: Sequence[Modifier] = ()
    diagnosis: str | None = None
    grade: int | None = None
    results: list[Claim] = field(default_factory=list)
    errors: list[AmbiguousTextError] = field(default_factory=list)
    is_correction: bool = False
    names_other_tumour: bool = False  # and asserts it

    def has_modifier(self, *kinds: str) -> bool:
        return any(modifier.kind in kinds for modifier in self.modifiers)

    def asserts_match(self, pattern: re.Pattern[str], grammar: ReportGrammar) -> bool:
        """Return whether pattern matches anywhere in the sentence that no modifier covers."""
        matches = pattern.finditer(mask_pseudo_triggers(self.sentence.text, grammar))
        return any(not any(modifier.covers(match.start()) for modifier in self.modifiers) for match in matches)


def analyse_sentence(
    sentence: ReportSentence, following: ReportSentence | None, method: str, grammar: ReportGrammar
) -> SentenceAnalysis:
    """Read sentence, whose tests were done by method unless it says otherwise. following may qualify it."""
    text, vocabulary = sentence.text, grammar.vocabulary
    analysis = SentenceAnalysis(sentence)
    if sentence.section in ("gross", "frozen", "method"):
        return analysis
    analysis.named_facts = _find_named_facts(text, grammar)
    if len(text) > MAX_SENTENCE_LENGTH:
        analysis.errors.append(AmbiguousTextError("it is too long to be one sentence"))
        return analysis
    analysis.is_correction = sentence.is_correction or bool(grammar.vocabulary.cues.revision.search(text))
    if not (analysis.named_facts or analysis.is_correction or vocabulary.context.other_tumour.search(text)):
        return analysis
    analysis.modifiers = find_modifiers(text, grammar)
    if sentence.section != "ignored":
        analysis.names_other_tumour = analysis.asserts_match(vocabulary.context.other_tumour, grammar)
    try:
        if sentence.section == "ignored":
            raise AmbiguousTextError("it is not under a heading of results")
        if sentence.section in RESULT_SECTIONS and analysis.named_facts:
            if following:
                _check_following(sentence, following, grammar)
            _read_facts(analysis, method, grammar)
    except AmbiguousTextError as error:
        analysis.errors.append(error)
    return analysis


def infer_method(descriptions: Sequence[str], grammar: ReportGrammar) -> str:
    """Return the method that the first telling description names. If it names both, the stain, which settles less."""
    context = grammar.vocabulary.context
    for description in descriptions:
        if context.stain.search(description):
            return STAIN
        if context.molecular.search(description):
            return MOLECULAR
    return ""


def find_marker_facts(text: str, grammar: ReportGrammar) -> set[str]:
    return {marker.fact for marker in grammar.vocabulary.markers.values() if marker.names.search(text)}


def _find_named_facts(text: str, grammar: ReportGrammar) -> set[str]:
    others = {
        "diagnosis": find_tumour_mentions(text, grammar),
        "grade": find_grade_mentions(text, grammar),
        "ki67": grammar.vocabulary.numbers.ki67.search(text),
    }
    return find_marker_facts(text, grammar) | {fact for fact, mentions in others.items() if mentions}


def _read_facts(analysis: SentenceAnalysis, method: str, grammar: ReportGrammar) -> None:
    sentence, modifiers = analysis.sentence, analysis.modifiers
    try:
        analysis.diagnosis = extract_diagnosis(sentence.text, modifiers, grammar)
        if analysis.diagnosis or not analysis.names_other_tumour:
            analysis.grade = extract_grade(sentence.text, modifiers, analysis.diagnosis, grammar)
    except AmbiguousTextError as error:
        analysis.errors.append(error)
    if analysis.named_facts - {"diagnosis", "grade"}:
        is_diagnosis = bool(analysis.diagnosis) and sentence.section in DIAGNOSIS_SECTIONS
        for outcome in extract_results(sentence, modifiers, method, is_diagnosis, grammar):
            if isinstance(outcome, Claim):
                analysis.results.append(outcome)
            else:
                analysis.errors.append(outcome)


def _check_following(sentence: ReportSentence, following: ReportSentence, grammar: ReportGrammar) -> None:
    """Raise AmbiguousTextError if following takes sentence back, or is the next option of a form."""
    vocabulary, text = grammar.vocabulary, following.text[:MAX_SENTENCE_LENGTH]
    if not vocabulary.names_marker(sentence.text):
        return
    if vocabulary.cues.caveat.search(text) and not vocabulary.cues.general.search(text):
        raise AmbiguousTextError("the next sentence qualifies it")
    is_adjacent = (following.section, following.text_index) == (sentence.section, sentence.text_index)
    if is_adjacent and len(text) <= MAX_OPTION_LENGTH:
        tokens = [token for token in split_tokens(text, grammar.lexicon) if re.search(r"[^\W_xX]", token.text)]
        if tokens and tokens == filter_tokens(tokens, *NEGATIONS, *ADJECTIVES, "positive", "found"):
            raise AmbiguousTextError("it gives two answers")
