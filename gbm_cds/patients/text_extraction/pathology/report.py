"""The facts of one pathology or laboratory report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gbm_cds.domain.facts import FactValue
from gbm_cds.patients.text_extraction.claims import Claim
from gbm_cds.patients.text_extraction.extractor import LabelledText, Statement, TextExtraction, is_glioma_specific
from gbm_cds.patients.text_extraction.invalidation import Invalidation
from gbm_cds.patients.text_extraction.layout import Sentence
from gbm_cds.patients.text_extraction.pathology.analysis import SentenceAnalysis, analyse_sentence, infer_method
from gbm_cds.patients.text_extraction.pathology.clinical_context import extract_clinical_statements
from gbm_cds.patients.text_extraction.pathology.markers import STAIN, check_paired_markers
from gbm_cds.patients.text_extraction.pathology.modifiers import mask_pseudo_triggers
from gbm_cds.patients.text_extraction.pathology.resolution import is_revision, select_diagnoses, select_grades
from gbm_cds.patients.text_extraction.pathology.revisions import (
    REVISION_REASON,
    build_revision_invalidation,
    find_failed_assays,
)
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar
from gbm_cds.patients.text_extraction.pathology.sections import DIAGNOSIS_SECTIONS, SectionParser
from gbm_cds.patients.text_extraction.pathology.specimen import describe_specimen, extract_specimen_claims
from gbm_cds.patients.text_extraction.sentence import HISTOLOGY, INTEGRATED, WORKING, ReportKind

MAX_REPORT_LENGTH = 500_000  # about 150 pages

# A claim, and the sentence that makes it.
Evidence = tuple[Claim, SentenceAnalysis]


def extract_report_statements(
    texts: Sequence[LabelledText], title: str, kind: ReportKind, grammar: ReportGrammar
) -> TextExtraction:
    """Read the observations of one report, whose kind is "pathology" or "laboratory"."""
    if sum(len(text.body) for text in texts) > MAX_REPORT_LENGTH:
        return TextExtraction(review=[f"{title[:200]} [it has more than {MAX_REPORT_LENGTH:,} characters]"])
    analyses = _analyse_sentences(texts, title, kind, grammar)
    diagnoses = select_diagnoses(analyses, grammar)
    grades = select_grades(diagnoses, analyses, grammar)
    # Other laboratories repeat the diagnosis that they were told. A pathologist's comes with its grade or IDH.
    is_firsthand = kind == "pathology" or any(
        analysis.grade or "idh" in {claim.fact for claim in analysis.results} for analysis in diagnoses
    )
    extraction = describe_specimen(analyses, diagnoses if is_firsthand else [], title, grammar)
    evidence = [*_list_diagnosis_evidence(diagnoses, grades, is_firsthand, grammar)]
    evidence += _list_marker_evidence(analyses, diagnoses, extraction, grammar)
    evidence = _apply_revisions(evidence, analyses, extraction, grammar)
    evidence = _drop_failed_assays(evidence, analyses, texts, extraction, grammar)
    if _is_retracted(analyses, grammar):
        evidence = _withdraw_evidence(evidence, [], "the report takes something back", extraction)
    standing = [analysis for claim, analysis in evidence if claim.fact == "diagnosis" and is_firsthand]
    if extraction.foreign:
        evidence = _drop_foreign_evidence(evidence, standing, extraction, grammar)
    evidence += extract_specimen_claims(analyses, standing, extraction.foreign, grammar)
    extraction.is_addendum = bool(standing) and all(map(is_revision, standing))
    extraction.statements += (
        Statement(claim, analysis.sentence.text_index, Sentence(analysis.sentence.text)) for claim, analysis in evidence
    )
    _list_unread_sentences(analyses, extraction)
    extract_clinical_statements([analysis.sentence for analysis in analyses], extraction, grammar)
    return extraction


def _analyse_sentences(
    texts: Sequence[LabelledText], title: str, kind: ReportKind, grammar: ReportGrammar
) -> list[SentenceAnalysis]:
    parser = SectionParser(title, grammar)
    sentences = [
        sentence
        for index, text in enumerate(texts)
        for sentence in parser.parse_observation(index, text.label, text.body)
    ]
    report_method = infer_method(
        [" ".join([title, *(item.text for item in sentences if item.section == "method")])], grammar
    )
    if kind == "pathology" and report_method != STAIN:
        report_method = ""  # it describes one of the report's many tests
    analyses = []
    for sentence, following in zip(sentences, [*sentences[1:], None], strict=False):
        method = infer_method([texts[sentence.text_index].method, sentence.topic], grammar) or report_method
        analyses.append(
            analyse_sentence(sentence, following, STAIN if sentence.section == "stains" else method, grammar)
        )
    return analyses


def _list_diagnosis_evidence(
    diagnoses: Sequence[SentenceAnalysis],
    grades: Sequence[SentenceAnalysis],
    is_firsthand: bool,
    grammar: ReportGrammar,
) -> Iterator[Evidence]:
    is_integrated = any(analysis.sentence.section == "integrated" for analysis in diagnoses)
    method = INTEGRATED if is_integrated else HISTOLOGY if is_firsthand or not diagnoses else WORKING
    is_recurrent = any(analysis.asserts_match(grammar.vocabulary.cues.recurrent, grammar) for analysis in diagnoses)
    for analysis in diagnoses:
        assert analysis.diagnosis
        yield Claim("diagnosis", analysis.diagnosis, f"diagnoses.{analysis.diagnosis}", method, is_recurrent), analysis
    for analysis in grades:
        assert analysis.grade
        yield Claim("grade", analysis.grade, "numbers.grade", method), analysis


def _list_marker_evidence(
    analyses: Sequence[SentenceAnalysis],
    diagnoses: Sequence[SentenceAnalysis],
    extraction: TextExtraction,
    grammar: ReportGrammar,
) -> list[Evidence]:
    """Return the marker results that stand. An addendum's supersede the report's, and a correction's both."""
    is_revised = any(map(is_revision, diagnoses))
    names = {None, *(analysis.diagnosis for analysis in diagnoses)}
    evidence = [
        (claim, analysis)
        for analysis in analyses
        for claim in analysis.results
        # "IDH-wildtype" falls with the diagnosis that it was a part of.
        if not (is_revised and not is_revision(analysis) and analysis.diagnosis not in names)
    ]
    extracranial = [item for item in evidence if item[1].sentence.is_extracranial]
    if extracranial and extraction.glioma:
        _withdraw_evidence(extracranial, [], "it may be another tumour's", extraction)
    evidence = [item for item in evidence if not item[1].sentence.is_extracranial]
    by_fact = defaultdict[str, list[Evidence]](list)
    halves: list[Evidence] = []
    for (claim, is_whole), (_, analysis) in zip(
        check_paired_markers([claim for claim, _ in evidence], grammar.vocabulary), evidence, strict=True
    ):
        (by_fact[claim.fact] if is_whole else halves).append((claim, analysis))
    _withdraw_evidence(
        [item for item in halves if not by_fact.get(item[0].fact)], [], "it is only half of the test", extraction
    )
    standing: list[Evidence] = []
    for fact, items in by_fact.items():
        latest = max((_get_revision_level(analysis) for _, analysis in items), default=0)
        values = {claim.value for claim, analysis in items if _get_revision_level(analysis) == latest}
        if fact == "ki67" and len(values) > 1:  # it varies across a tumour, so this is no conflict to resolve
            _withdraw_evidence(items, [], "the report gives several values", extraction)
        else:
            standing += _withdraw_evidence(
                items, [item for item in items if item[0].value in values], "an addendum supersedes it", extraction
            )
    return standing


def _get_revision_level(analysis: SentenceAnalysis) -> int:
    return 2 if analysis.is_correction else int(analysis.sentence.is_addendum)


def _apply_revisions(
    evidence: list[Evidence], analyses: Sequence[SentenceAnalysis], extraction: TextExtraction, grammar: ReportGrammar
) -> list[Evidence]:
    """Drop the evidence that a later sentence may overturn, and note what may overturn the specimen's reports."""
    by_analysis = defaultdict[SentenceAnalysis, list[Evidence]](list)
    for item in evidence:
        by_analysis[item[1]].append(item)
    settled_facts = defaultdict[str, set[FactValue]](set)
    for claim, analysis in evidence:
        if is_revision(analysis):
            settled_facts[claim.fact].add(claim.value)
    later_values = defaultdict[str, set[FactValue]](set)
    invalidation = Invalidation(REVISION_REASON, later_values)
    standing: list[Evidence] = []
    for analysis in reversed(analyses):
        standing += (item for item in by_analysis[analysis] if not invalidation.affects_claim(item[0]))
        if is_revision(analysis):
            for fact, values in build_revision_invalidation(analysis, settled_facts, grammar).possible_values.items():
                later_values[fact] |= values
    standing = _withdraw_evidence(evidence, standing, REVISION_REASON, extraction)
    for claim, analysis in standing:
        if is_revision(analysis):
            later_values[claim.fact].add(claim.value)
    extraction.revisions.append(invalidation)
    return standing


def _drop_failed_assays(
    evidence: list[Evidence],
    analyses: Sequence[SentenceAnalysis],
    texts: Sequence[LabelledText],
    extraction: TextExtraction,
    grammar: ReportGrammar,
) -> list[Evidence]:
    """The line of the diagnosis stands, since the pathologist has weighed the assays."""
    failed_facts = set[str]()
    for sentence in (analysis.sentence for analysis in analyses):
        if sentence.section not in ("history", "method", "gross", "frozen"):
            failed_facts |= find_failed_assays(f"{texts[sentence.text_index].label[:200]}: {sentence.text}", grammar)
    standing = [
        (claim, analysis) for claim, analysis in evidence if claim.fact not in failed_facts or analysis.diagnosis
    ]
    return _withdraw_evidence(evidence, standing, "the report says that an assay failed", extraction)


def _is_retracted(analyses: Sequence[SentenceAnalysis], grammar: ReportGrammar) -> bool:
    retraction = grammar.vocabulary.cues.retraction
    texts = (analysis.sentence.text for analysis in analyses)
    return any(retraction.search(text) and retraction.search(mask_pseudo_triggers(text, grammar)) for text in texts)


def _drop_foreign_evidence(
    evidence: list[Evidence], diagnoses: Sequence[SentenceAnalysis], extraction: TextExtraction, grammar: ReportGrammar
) -> list[Evidence]:
    """In a report that names another tumour or organ, keep only what is certainly the glioma's."""
    standing = [
        (claim, analysis)
        for claim, analysis in evidence
        if diagnoses and (analysis.diagnosis or claim.fact == "grade" or is_glioma_specific(claim, grammar.vocabulary))
    ]
    return (
        _withdraw_evidence(evidence, standing, "it may be another tumour's", extraction)
        if extraction.glioma
        else standing
    )


def _withdraw_evidence(
    evidence: Sequence[Evidence], standing: Sequence[Evidence], reason: str, extraction: TextExtraction
) -> list[Evidence]:
    """List for review the items of evidence that are not in standing, and return the others in their order."""
    standing_items = set(standing)
    for item in evidence:
        if item not in standing_items:
            extraction.add_review_item(Sentence(item[1].sentence.text), reason)
    return [item for item in evidence if item in standing_items]


def _list_unread_sentences(analyses: Sequence[SentenceAnalysis], extraction: TextExtraction) -> None:
    """List for review each unread sentence on a fact that the report gives nowhere else."""
    extracted_facts = {statement.claim.fact for statement in extraction.statements}
    for analysis in analyses:
        is_diagnostic = analysis.sentence.section in DIAGNOSIS_SECTIONS
        is_boilerplate = analysis.has_modifier("general") and not (is_diagnostic and "diagnosis" not in extracted_facts)
        # No model takes Ki-67, which prose mostly gives as a range.
        open_facts = analysis.named_facts - extracted_facts - (set() if is_diagnostic else {"ki67"})
        if analysis.errors and open_facts and not is_boilerplate:
            extraction.add_review_item(Sentence(analysis.sentence.text), analysis.errors[0])
