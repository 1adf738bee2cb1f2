"""Where a report's specimen is from, how it was taken, and whether its tumour was already known."""

from collections.abc import Iterator, Sequence

from gbm_cds.patients.text_extraction.claims import Claim
from gbm_cds.patients.text_extraction.clinical_notes import classify_operation, extract_treatment_claims
from gbm_cds.patients.text_extraction.extractor import TextExtraction
from gbm_cds.patients.text_extraction.pathology.analysis import SentenceAnalysis
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar
from gbm_cds.patients.text_extraction.pathology.sections import DIAGNOSIS_SECTIONS
from gbm_cds.patients.text_extraction.sentence import MAX_SENTENCE_LENGTH
from gbm_cds.patients.text_extraction.tissue import extract_trait_claims


def describe_specimen(
    analyses: Sequence[SentenceAnalysis], diagnoses: Sequence[SentenceAnalysis], title: str, grammar: ReportGrammar
) -> TextExtraction:
    """Return an extraction with no statements yet, whose other fields describe the specimen."""
    context, cues = grammar.vocabulary.context, grammar.vocabulary.cues
    texts = [analysis.sentence.text for analysis in analyses]
    extraction = TextExtraction(
        glioma=any(context.glioma.search(text) for text in (title, *texts)),
        brain=any(context.brain.search(text) for text in texts),
        foreign=bool(context.other_tumour.search(title) or context.other_site.search(title)),
        known_before=any(analysis.asserts_match(cues.residual, grammar) for analysis in diagnoses),
    )
    for analysis in analyses:
        text, section = analysis.sentence.text, analysis.sentence.section
        is_of_specimen = section != "history" or not diagnoses
        extraction.foreign |= analysis.sentence.is_extracranial or (analysis.names_other_tumour and is_of_specimen)
        if section == "history" and context.glioma.search(text):
            is_own = not (context.other_tumour.search(text) or cues.relative.search(text))
            extraction.known_before |= is_own and any(
                cue.search(text) for cue in (cues.recurrent, cues.residual, cues.earlier)
            )
        elif section == "specimen" and diagnoses and not analysis.sentence.is_extracranial:
            extraction.known_before |= bool(cues.recurrent.search(text))
            extraction.operation = max(extraction.operation, classify_operation(text, grammar.vocabulary))
    return extraction


def extract_specimen_claims(
    analyses: Sequence[SentenceAnalysis],
    diagnoses: Sequence[SentenceAnalysis],
    is_foreign: bool,
    grammar: ReportGrammar,
) -> Iterator[tuple[Claim, SentenceAnalysis]]:
    """Yield the side, lobe and procedure on which the parts with a glioma agree, each with the first of diagnoses."""
    if not diagnoses:
        return
    sites = [
        analysis.sentence
        for analysis in analyses
        if analysis.sentence.section == "specimen"
        and not analysis.sentence.is_extracranial
        and len(analysis.sentence.text) <= MAX_SENTENCE_LENGTH
    ]
    glioma_parts = {
        analysis.sentence.part
        for analysis in analyses
        if analysis.diagnosis and analysis.sentence.section in DIAGNOSIS_SECTIONS
    }
    own_sites = [site.text for site in sites if site.part in glioma_parts]
    other_sites = [] if is_foreign else [site.text for site in sites if site.part not in glioma_parts]
    claims = _extract_site_claims([], other_sites, grammar) | _extract_site_claims(diagnoses, own_sites, grammar)
    # A label that lists several parts may have been cut, so that only one of its sides is seen here.
    labels = " ".join(
        item.sentence.text for item in analyses if item.sentence.section in (*DIAGNOSIS_SECTIONS, "specimen")
    )
    if not is_foreign and "side" not in {claim.fact for claim in extract_trait_claims(labels, grammar.vocabulary)}:
        claims.pop("side", None)
    yield from ((claim, diagnoses[0]) for claim in claims.values() if claim)


def _extract_site_claims(
    diagnoses: Sequence[SentenceAnalysis], site_texts: Sequence[str], grammar: ReportGrammar
) -> dict[str, Claim | None]:
    """Return the claim on each fact that the texts speak of, or None where they disagree."""
    vocabulary = grammar.vocabulary
    text = " | ".join([*(analysis.sentence.text for analysis in diagnoses), *site_texts])
    claims: dict[str, Claim | None] = {
        fact: None
        for fact, values in vocabulary.traits.items()
        if any(pattern.search(text) for pattern in values.values())
    }
    claims |= {claim.fact: claim for claim in extract_trait_claims(text, vocabulary)}
    for outcome in (outcome for site in site_texts for outcome in extract_treatment_claims(site, vocabulary)):
        if isinstance(outcome, Claim):
            claims[outcome.fact] = outcome if claims.get(outcome.fact, outcome) == outcome else None
    return claims
