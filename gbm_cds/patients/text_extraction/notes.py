"""Statements in a clinician's note, an order or an imaging report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gbm_cds.patients.text_extraction.claims import AmbiguousTextError, Claim
from gbm_cds.patients.text_extraction.clinical_notes import (
    extract_performance_scores,
    extract_treatment_claims,
    extract_working_diagnosis,
)
from gbm_cds.patients.text_extraction.extractor import LabelledText, TextExtraction
from gbm_cds.patients.text_extraction.layout import Sentence, split_sentences
from gbm_cds.patients.text_extraction.sentence import MAX_SENTENCE_LENGTH, WORKING
from gbm_cds.patients.text_extraction.therapy import extract_therapy_claims
from gbm_cds.patients.text_extraction.vocabulary import Vocabulary

# The one kind of sentence under "Plan" that says what the patient takes now.
_CONTINUATION = re.compile(r"continue\b", re.IGNORECASE)


@dataclass(frozen=True)
class NoteContext:
    title: str
    date: str  # when the patient was seen; empty if the document doesn't say
    is_imaging: bool
    has_glioma: bool  # the chart holds a glioma diagnosis
    has_second_tumour: bool  # the chart holds another tumour too


def extract_note_statements(texts: Sequence[LabelledText], note: NoteContext, vocabulary: Vocabulary) -> TextExtraction:
    context = vocabulary.context
    numbered = [
        (index, sentence)
        for index, text in enumerate(texts)
        for sentence in split_sentences(text.body, text.label, note.title, vocabulary)
    ]
    content = "\n".join((note.title, *(sentence.text for _, sentence in numbered)))
    is_operative = bool(context.operative_note.search(note.title))
    names_glioma, names_brain = bool(context.glioma.search(content)), bool(context.brain.search(content))
    may_be_unrelated = context.other_tumour.search(content) or (
        not names_brain
        and (note.has_second_tumour or ((is_operative or note.is_imaging) and context.other_site.search(content)))
    )
    extraction = TextExtraction(glioma=names_glioma or (note.has_glioma and not may_be_unrelated))
    for index, sentence in numbered:
        outcomes = extract_note_claims(sentence, note, extraction.glioma, is_operative, vocabulary)
        extraction.add_outcomes(outcomes, index, sentence)
    return extraction


def extract_note_claims(
    sentence: Sentence, note: NoteContext, is_about_glioma: bool, is_operative: bool, vocabulary: Vocabulary
) -> Iterator[Claim | AmbiguousTextError]:
    text, role = sentence.text, sentence.role
    if len(text) > MAX_SENTENCE_LENGTH:
        raise AmbiguousTextError("it is too long to be one sentence")
    if sentence.is_extracranial or role == "method" or (role == "specimen" and not is_operative):
        return
    if role == "ignored":
        if is_about_glioma and _CONTINUATION.match(text):
            yield from extract_therapy_claims(text, vocabulary)
        elif vocabulary.names_subject(text) and not vocabulary.cues.general.search(text):
            raise AmbiguousTextError("it is not under a heading of results")
        return
    yield from extract_performance_scores(text, vocabulary)
    if is_about_glioma:
        yield from _read_course(sentence, note, is_operative, vocabulary)
    elif note.has_glioma and vocabulary.mentions_treatment(text):
        yield AmbiguousTextError("it may be about another tumour")
    if any(marker.specific and marker.names.search(text) for marker in vocabulary.markers.values()):
        yield AmbiguousTextError("markers are read only from a laboratory's own result")
    # A radiologist's impression is an opinion on images, unless it repeats what is known.
    if not note.is_imaging or role == "history" or vocabulary.cues.working.search(text):
        yield from (replace(claim, method=WORKING) for claim in extract_working_diagnosis(text, vocabulary))


def _read_course(
    sentence: Sentence, note: NoteContext, is_operative: bool, vocabulary: Vocabulary
) -> Iterator[Claim | AmbiguousTextError]:
    text = sentence.text
    outcomes = list(extract_treatment_claims(text, vocabulary, note.date))
    is_current = is_operative and note.date and sentence.role != "history" and not vocabulary.cues.earlier.search(text)
    # In running prose, "untreated" may be said of anything.
    names_glioma = sentence.role == "history" or vocabulary.context.glioma.search(text)
    for outcome in outcomes:
        if isinstance(outcome, AmbiguousTextError) or outcome.value != "untreated" or names_glioma:
            yield outcome
        if isinstance(outcome, Claim) and outcome.fact == "resection" and is_current and not outcome.when:
            operation = "biopsy" if outcome.value == "biopsy" else "resection"
            yield Claim("surgery_date", note.date, "context.operative_note", operation, when=note.date)
    states_event = any(
        pattern.search(text)
        for pattern in (*vocabulary.phrases.get("resection", {}).values(), vocabulary.events.get("recurrence_date"))
        if pattern
    )
    if states_event and not outcomes and not vocabulary.has_negation(text):
        yield AmbiguousTextError("it is not stated plainly, or gives no date")
