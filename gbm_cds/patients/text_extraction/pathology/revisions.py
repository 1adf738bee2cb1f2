"""Sentences that withdraw facts without giving any: a correction that cannot be read, or a failed assay."""

from collections.abc import Mapping

from gbm_cds.domain.facts import FactValue
from gbm_cds.patients.text_extraction.invalidation import UNKNOWN_VALUE, Invalidation
from gbm_cds.patients.text_extraction.pathology.analysis import SentenceAnalysis, find_marker_facts
from gbm_cds.patients.text_extraction.pathology.diagnoses import find_grade_mentions, find_tumour_mentions
from gbm_cds.patients.text_extraction.pathology.markers import IncompleteAssayError
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar
from gbm_cds.patients.text_extraction.pathology.sections import RESULT_SECTIONS
from gbm_cds.patients.text_extraction.sentence import MAX_SENTENCE_LENGTH
from gbm_cds.patients.text_extraction.tissue import BROAD_DIAGNOSES
from gbm_cds.patients.text_extraction.tokens import ADJECTIVES, split_tokens

REVISION_REASON = "a later part of the report may correct it"


def build_revision_invalidation(
    analysis: SentenceAnalysis, settled_facts: Mapping[str, set[FactValue]], grammar: ReportGrammar
) -> Invalidation:
    """Return what one sentence of an addendum or a correction may overturn.

    settled_facts holds the values that the addenda state readably, on which other sentences are only commentary.
    """
    text, sentence = analysis.sentence.text, analysis.sentence
    values: dict[str, set[FactValue]] = {}
    if sentence.section not in RESULT_SECTIONS or sentence.is_title or len(text) > MAX_SENTENCE_LENGTH:
        return Invalidation(REVISION_REASON, values)
    is_explicit = bool(grammar.vocabulary.cues.revision.search(text))
    is_corrected_diagnosis = sentence.is_correction and sentence.section == "final"
    if is_explicit or not analysis.has_modifier("general", "relative", "pending"):
        if is_explicit or is_corrected_diagnosis or not analysis.has_modifier("hedged", "negated", "historical"):
            tumours = {mention.value for mention in find_tumour_mentions(text, grammar)}
            values["diagnosis"] = {analysis.diagnosis} if analysis.diagnosis else {*tumours}
            values["diagnosis"].difference_update(BROAD_DIAGNOSES)
            values["grade"] = (
                {analysis.grade}
                if analysis.grade
                else {int(mention.value) for mention in find_grade_mentions(text, grammar)}
            )
            if not analysis.grade and grammar.vocabulary.cues.regraded.search(text):
                values["grade"].add(UNKNOWN_VALUE)
        values |= {fact: {UNKNOWN_VALUE} for fact in _find_unread_markers(analysis, grammar)}
    values = {
        fact: possible
        for fact, possible in values.items()
        if fact not in settled_facts or (is_explicit and not possible & settled_facts[fact])
    }
    is_replaced = analysis.names_other_tumour or analysis.asserts_match(grammar.rules.diagnosis.revised, grammar)
    if is_replaced and not sentence.is_extracranial and "diagnosis" not in settled_facts:
        values["diagnosis"] = {UNKNOWN_VALUE}
        if "grade" not in settled_facts:
            values["grade"] = {UNKNOWN_VALUE}
    return Invalidation(REVISION_REASON, values)


def find_failed_assays(text: str, grammar: ReportGrammar) -> set[str]:
    """Return the facts whose assay text says failed. A failure that names no test may be of any."""
    vocabulary = grammar.vocabulary
    failure = vocabulary.cues.failure.search(text)
    if not failure or text[failure.end() :].startswith((" to detect", " to show", " to reveal", " to demonstrate")):
        return set()
    # "Insufficient DNA may give ..." is boilerplate, while "not valid, and should not be used" is meant.
    if vocabulary.has_hedge(" ".join([text[: failure.end()], *text[failure.end() :].split()[:1]])):
        return set()
    return find_marker_facts(text, grammar) or {marker.fact for marker in vocabulary.markers.values()}


def _find_unread_markers(analysis: SentenceAnalysis, grammar: ReportGrammar) -> set[str]:
    if analysis.errors and all(isinstance(error, IncompleteAssayError) for error in analysis.errors):
        return set()  # a negative immunostain contradicts no other result
    if analysis.named_facts:
        return analysis.named_facts - {"diagnosis", "grade", *(claim.fact for claim in analysis.results)}
    if not analysis.is_correction or grammar.vocabulary.known.other_subjects.search(analysis.sentence.text):
        return set()
    # "The correct result is unmethylated" names its marker by the verdict alone.
    alterations = {token.get_name(*ADJECTIVES) for token in split_tokens(analysis.sentence.text, grammar.lexicon)}
    return {marker.fact for marker in grammar.vocabulary.markers.values() if marker.alteration in alterations}
