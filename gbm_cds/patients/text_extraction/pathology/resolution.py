"""One report's diagnosis and grade, from all its sections, specimen parts and addenda."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gbm_cds.patients.text_extraction.claims import AmbiguousTextError
from gbm_cds.patients.text_extraction.pathology.analysis import SentenceAnalysis
from gbm_cds.patients.text_extraction.pathology.diagnoses import find_grade_mentions
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar
from gbm_cds.patients.text_extraction.pathology.sections import DIAGNOSIS_SECTIONS, RESULT_SECTIONS
from gbm_cds.patients.text_extraction.tissue import BROAD_DIAGNOSES

# The grades that each tumour has had in any edition of the WHO classification. Any other is a misreading.
_VALID_GRADES = {
    "glioblastoma": (4,),
    "h3_altered_glioma": (4,),
    "oligodendroglioma": (2, 3),
    "low_grade_glioma": (1, 2),
    "circumscribed_glioma": (1, 2, 3),
}
_DIFFUSE_GLIOMA_GRADES = (2, 3, 4)
_EXPLICIT_SECTIONS = ("diagnosis", "final", "integrated")


def select_diagnoses(analyses: Sequence[SentenceAnalysis], grammar: ReportGrammar) -> list[SentenceAnalysis]:
    """Return the sentences whose diagnosis stands. They name several tumours only if the report contradicts itself."""
    candidates = [
        analysis
        for analysis in analyses
        if analysis.diagnosis
        and analysis.sentence.section in DIAGNOSIS_SECTIONS
        and not analysis.sentence.is_extracranial
    ]
    if not candidates:
        return _select_from_comments(analyses, grammar)
    original = _select_by_section([analysis for analysis in candidates if not is_revision(analysis)], analyses)
    revised = _select_by_section([analysis for analysis in candidates if is_revision(analysis)], ())
    corrected = [analysis for analysis in revised if analysis.is_correction]
    # An outside laboratory's addendum repeats, often loosely, the diagnosis that it was given.
    superseding = corrected or [
        analysis
        for analysis in revised
        if analysis.diagnosis not in BROAD_DIAGNOSES
        and (analysis.grade or analysis.sentence.section in ("final", "integrated"))
    ]
    selected = _select_by_part(superseding or original or revised, analyses, grammar)
    if original and not superseding:
        selected += (analysis for analysis in revised if analysis.diagnosis not in BROAD_DIAGNOSES)
    return [analysis for analysis in selected if analysis.diagnosis not in BROAD_DIAGNOSES] or selected


def select_grades(
    diagnoses: Sequence[SentenceAnalysis], analyses: Sequence[SentenceAnalysis], grammar: ReportGrammar
) -> list[SentenceAnalysis]:
    """Return the sentences whose grade stands: those beside the diagnosis, or else those elsewhere that agree."""
    names, parts = {analysis.diagnosis for analysis in diagnoses}, {analysis.sentence.part for analysis in diagnoses}
    compatible = {None, *names, *BROAD_DIAGNOSES}
    graded = [
        analysis
        for analysis in analyses
        if analysis.grade and analysis.diagnosis in compatible and not analysis.sentence.is_extracranial
    ]
    if not diagnoses:
        return [
            analysis
            for analysis in graded
            if not analysis.diagnosis and analysis.sentence.section in DIAGNOSIS_SECTIONS
        ]
    selected = [
        analysis for analysis in graded if analysis.sentence.part in parts and analysis.diagnosis in (None, *names)
    ]
    later = [
        analysis for analysis in graded if is_revision(analysis) and analysis.sentence.section in DIAGNOSIS_SECTIONS
    ]
    if not any(map(is_revision, diagnoses)):
        selected = [analysis for analysis in later if analysis.is_correction] or [*dict.fromkeys([*selected, *later])]
    if not selected and _allows_grade_from_elsewhere(diagnoses, analyses, compatible):
        selected = graded
    if (
        any(analysis.sentence.section not in DIAGNOSIS_SECTIONS for analysis in selected)
        and _count_named_grades(analyses, grammar) > 1
    ):
        return []  # prose weighs one area or one grade against another
    valid_grades = set.intersection(*(_get_valid_grades(analysis, grammar) for analysis in diagnoses))
    if any(analysis.grade not in valid_grades for analysis in selected):
        for analysis in selected:
            analysis.errors.append(AmbiguousTextError("the grade does not fit the diagnosis"))
        return []
    return selected


def is_revision(analysis: SentenceAnalysis) -> bool:
    return analysis.sentence.is_addendum or analysis.is_correction


def _count_named_grades(analyses: Sequence[SentenceAnalysis], grammar: ReportGrammar) -> int:
    return len(
        {
            mention.value
            for analysis in analyses
            if "grade" in analysis.named_facts
            and analysis.sentence.section in RESULT_SECTIONS
            and not analysis.has_modifier("general")
            for mention in find_grade_mentions(analysis.sentence.text, grammar)
        }
    )


def _select_from_comments(analyses: Sequence[SentenceAnalysis], grammar: ReportGrammar) -> list[SentenceAnalysis]:
    """Return the comments that conclude with one diagnosis, if the diagnosis itself is illegible or names no tumour."""
    for analysis in analyses:
        text, is_diagnostic = analysis.sentence.text, analysis.sentence.section in DIAGNOSIS_SECTIONS
        if is_diagnostic and ("diagnosis" in analysis.named_facts or grammar.vocabulary.cues.tumour_free.search(text)):
            return []
        if analysis.names_other_tumour:
            return []
    comments = [analysis for analysis in analyses if analysis.diagnosis and analysis.sentence.section == "comment"]
    names = {analysis.diagnosis for analysis in comments}.difference(BROAD_DIAGNOSES)
    return [
        analysis
        for analysis in comments
        if {analysis.diagnosis} == names
        and all(grammar.rules.diagnosis.lead_in.fullmatch(modifier.trigger) for modifier in analysis.modifiers)
        and not grammar.rules.modifiers.terminators.search(analysis.sentence.text)
        and grammar.rules.diagnosis.conclusion.search(analysis.sentence.text)
    ]


def _allows_grade_from_elsewhere(
    diagnoses: Iterable[SentenceAnalysis], analyses: Sequence[SentenceAnalysis], compatible: set[str | None]
) -> bool:
    """Return False if the diagnosis leaves the grade open, or if a grade elsewhere may be another tumour's."""
    if any("grade" in analysis.named_facts or analysis.has_modifier("pending") for analysis in diagnoses):
        return False
    return not any(
        analysis.names_other_tumour or analysis.diagnosis not in compatible
        for analysis in analyses
        if analysis.sentence.section in DIAGNOSIS_SECTIONS
    )


def _select_by_section(
    candidates: Sequence[SentenceAnalysis], analyses: Sequence[SentenceAnalysis]
) -> list[SentenceAnalysis]:
    """Return the candidates under the heading of highest precedence, unless one of analyses outranks them.

    A higher heading wins by naming another tumour. Any heading of a diagnosis wins over text that has none.
    """
    best = max((_get_precedence(analysis) for analysis in candidates), default=0)
    if any(
        analysis.names_other_tumour or (best == 0 and analysis.sentence.section != "integrated")
        for analysis in analyses
        if analysis.sentence.section in _EXPLICIT_SECTIONS
        and _get_precedence(analysis) > best
        and not is_revision(analysis)
    ):
        for candidate in candidates:
            candidate.errors.append(AmbiguousTextError("it is not under the heading of the diagnosis"))
        return []
    return [analysis for analysis in candidates if _get_precedence(analysis) == best]


def _get_precedence(analysis: SentenceAnalysis) -> int:
    return DIAGNOSIS_SECTIONS.index(analysis.sentence.section)


def _select_by_part(
    candidates: Sequence[SentenceAnalysis], analyses: Sequence[SentenceAnalysis], grammar: ReportGrammar
) -> list[SentenceAnalysis]:
    """Return the candidates of the parts with the highest grade, which is the grade of the tumour."""
    part_grades = defaultdict[int, int](int)
    for analysis in analyses:
        part = analysis.sentence.part
        part_grades[part] = max(part_grades[part], analysis.grade or 0)
    for analysis in candidates:
        part = analysis.sentence.part
        part_grades[part] = max(part_grades[part], min(_get_valid_grades(analysis, grammar)))
    highest = max((part_grades[analysis.sentence.part] for analysis in candidates), default=0)
    return [analysis for analysis in candidates if part_grades[analysis.sentence.part] == highest]


def _get_valid_grades(analysis: SentenceAnalysis, grammar: ReportGrammar) -> set[int]:
    grades = set(_VALID_GRADES.get(analysis.diagnosis or "", _DIFFUSE_GLIOMA_GRADES))
    # "With anaplastic foci" is said of grade 2 tumours too.
    name = re.split(r"(?i)\bwith", analysis.sentence.text)[0]
    high_grade = grammar.rules.diagnosis.high_grade
    if high_grade.search(name) and analysis.asserts_match(high_grade, grammar):
        return {grade for grade in grades if grade >= 3} or grades
    return grades
