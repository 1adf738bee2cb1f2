"""What a report on tissue says of the patient: performance scores, and the history that its request gave."""

from collections.abc import Sequence

from gbm_cds.patients.text_extraction.clinical_notes import extract_performance_scores
from gbm_cds.patients.text_extraction.extractor import TextExtraction
from gbm_cds.patients.text_extraction.layout import Sentence
from gbm_cds.patients.text_extraction.notes import NoteContext, extract_note_claims
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar
from gbm_cds.patients.text_extraction.pathology.sections import RESULT_SECTIONS, ReportSentence
from gbm_cds.patients.text_extraction.sentence import MAX_SENTENCE_LENGTH

_UNDATED_NOTE = NoteContext("", "", is_imaging=False, has_glioma=False, has_second_tumour=False)


def extract_clinical_statements(
    sentences: Sequence[ReportSentence], extraction: TextExtraction, grammar: ReportGrammar
) -> None:
    """Add to extraction what the reader of clinicians' notes finds in sentences."""
    for item in sentences:
        if len(item.text) > MAX_SENTENCE_LENGTH or item.is_extracranial:
            continue
        if item.section == "history":
            sentence = Sentence(item.text, "history")
            outcomes = extract_note_claims(sentence, _UNDATED_NOTE, extraction.glioma, False, grammar.vocabulary)
            extraction.add_outcomes(outcomes, item.text_index, sentence)
        elif item.section in RESULT_SECTIONS:
            scores = extract_performance_scores(item.text, grammar.vocabulary)
            extraction.add_outcomes(scores, item.text_index, Sentence(item.text))
