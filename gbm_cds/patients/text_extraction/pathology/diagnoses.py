"""The tumour and the grade that one sentence asserts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gbm_cds.patients.text_extraction.claims import AmbiguousTextError
from gbm_cds.patients.text_extraction.pathology.modifiers import REVIEW_REASONS, Modifier, mask_pseudo_triggers
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar
from gbm_cds.patients.text_extraction.tissue import BROAD_DIAGNOSES

_ROMAN_NUMERALS = {"I": 1, "II": 2, "III": 3, "IV": 4}
_NUMERAL = re.compile(r"(?<![0-9A-Z])(?:[1-4]|IV|I{1,3})\b|(?<=GRADE)(?:[1-4]|IV|I{1,3})\b|(?<=WHO)[1-4]\b")
_SECOND_NUMERAL = re.compile(
    r" ?(?P<separator>[-/+]|to|or|and)? ?(?:grade )?(?P<numeral>[1-4](?![\d.]| ?%)|IV|I{1,3})\b", re.I
)
_PHRASE_DELIMITER = re.compile(r"[:,;()\[\]]| -+ ")
_CLASSIFIER_SCORE = re.compile(r"(?<![\w.])[01][.,]\d\d+\W*$")


@dataclass(frozen=True)
class Mention:
    value: str
    start: int
    end: int


def find_tumour_mentions(sentence: str, grammar: ReportGrammar) -> list[Mention]:
    """Return the tumours that sentence names, in order. Of overlapping names the longest is taken."""
    mentions = (
        Mention(name, *match.span())
        for name, pattern in grammar.vocabulary.diagnoses.items()
        for match in pattern.finditer(sentence)
    )
    return [*_drop_overlaps(mentions)]


def find_grade_mentions(sentence: str, grammar: ReportGrammar) -> list[Mention]:
    """Return the grades that sentence names, in order, each with its value as one Arabic digit."""
    mentions = []
    for pattern in (grammar.vocabulary.numbers.grade, grammar.rules.diagnosis.grade):
        for match in pattern.finditer(sentence):
            if numeral := _NUMERAL.search(match[0].upper()):
                mentions.append(Mention(str(_ROMAN_NUMERALS.get(numeral[0], numeral[0])), *match.span()))
    return [*_drop_overlaps(iter(mentions))]


def extract_diagnosis(sentence: str, modifiers: Sequence[Modifier], grammar: ReportGrammar) -> str | None:
    """Return the tumour that sentence diagnoses, or None if it names none.

    Raises AmbiguousTextError if it names a tumour without asserting exactly one.
    """
    mentions = find_tumour_mentions(sentence, grammar)
    if not mentions:
        return None
    text = mask_pseudo_triggers(sentence, grammar)
    if _CLASSIFIER_SCORE.search(text):
        raise AmbiguousTextError("it is a classifier's score, and no diagnosis")
    names, reasons = set[str](), []
    for mention in mentions:
        modifier = _find_modifier(text, mention, modifiers, grammar)
        if modifier or _is_component(text, mention, grammar):
            reasons.append(REVIEW_REASONS[modifier.kind] if modifier else "it describes only a part of the tumour")
        elif _heads_phrase(text, mention, grammar) and not _has_predicate(text[mention.end :], grammar):
            names.add(mention.value)
        elif names - {*BROAD_DIAGNOSES, mention.value, "glioblastoma"} and mention.value not in BROAD_DIAGNOSES:
            raise AmbiguousTextError("it names two tumours")
        else:
            reasons.append("it names a tumour without diagnosing it")
    if not names:
        raise AmbiguousTextError(reasons[0])
    return _choose_name(names, text)


def extract_grade(
    sentence: str, modifiers: Sequence[Modifier], diagnosis: str | None, grammar: ReportGrammar
) -> int | None:
    """Return the WHO grade that sentence asserts, or None if it names none. diagnosis is the one that it asserts."""
    mentions = find_grade_mentions(sentence, grammar)
    if not mentions:
        return None
    text, patterns = mask_pseudo_triggers(sentence, grammar), grammar.rules.diagnosis
    if patterns.other_grading.search(text):
        mentions = [mention for mention in mentions if "WHO" in text[mention.start : mention.end].upper()]
    grades = set()
    for mention in mentions:
        # "Without necrosis, grade 2" denies only the necrosis.
        applicable = [
            modifier
            for modifier in modifiers
            if not (
                diagnosis
                and modifier.kind == "negated"
                and _PHRASE_DELIMITER.search(text[modifier.trigger_start : mention.start])
            )
        ]
        if _find_modifier(text, mention, applicable, grammar) or _is_component(text, mention, grammar):
            continue
        if not diagnosis and (
            not _heads_phrase(text, mention, grammar) or _has_predicate(text[mention.end :], grammar)
        ):
            continue
        if re.search(r"(?i)\b(?:areas?|foci|regions?) of \(?$", text[: mention.start]):
            continue
        if re.match(r"[.:]\d|:\w| ?[-/] ?[IVl1]{2,}[^\WIV]", text[mention.end :]):
            raise AmbiguousTextError("its numeral is garbled")
        if (second := _SECOND_NUMERAL.match(text, mention.end)) and not _is_scale_maximum(
            second, mention, text, grammar
        ):
            raise AmbiguousTextError("it gives two grades")
        grades.add(int(mention.value))
    if len(grades) != 1:
        raise AmbiguousTextError("it gives two grades" if grades else "it does not assert a WHO grade")
    return grades.pop()


def _is_scale_maximum(second: re.Match[str], mention: Mention, text: str, grammar: ReportGrammar) -> bool:
    """Return whether "II/IV" means two of four. "III/IV" may be a range, unless the tumour is called anaplastic."""
    if second["separator"] != "/" or second["numeral"].upper() not in ("4", "IV"):
        return False
    return mention.value != "3" or "anaplastic" in text.lower()


def _drop_overlaps(mentions: Iterator[Mention]) -> Iterator[Mention]:
    end = 0
    for mention in sorted(mentions, key=lambda mention: (mention.start, -mention.end)):
        if mention.start >= end:
            end = mention.end
            yield mention


def _find_modifier(
    text: str, mention: Mention, modifiers: Sequence[Modifier], grammar: ReportGrammar
) -> Modifier | None:
    """A trigger that is also a lead-in is no hedge: a pathologist signs out with "consistent with".

    After a marker's result it is one, since a result alone makes no diagnosis.
    """
    for modifier in modifiers:
        is_lead_in = modifier.kind == "hedged" and grammar.rules.diagnosis.lead_in.fullmatch(modifier.trigger)
        follows_marker = grammar.vocabulary.names_marker(text[: modifier.trigger_start])
        if modifier.covers(mention.start) and (follows_marker or not is_lead_in):
            return modifier
    return None


def _is_component(text: str, mention: Mention, grammar: ReportGrammar) -> bool:
    return bool(grammar.rules.diagnosis.component.match(text[mention.end :].lstrip(" -")))


def _heads_phrase(text: str, mention: Mention, grammar: ReportGrammar) -> bool:
    """Return whether only modifiers stand between mention and the start of its phrase, or a lead-in."""
    patterns = grammar.rules.diagnosis
    before = text[: mention.start].rpartition(":")[2]
    lead_ins = (*patterns.lead_in.finditer(before), *patterns.conclusion.finditer(before))
    before = before[max((match.end() for match in lead_ins), default=0) :]
    before = grammar.vocabulary.numbers.grade.sub("", before)  # the "of" in "grade 2 of 4" governs nothing
    phrase = _PHRASE_DELIMITER.split(before)[-1]
    # The last test is for a prefix that was misread, as in "oliqo astrocytoma".
    return not (
        patterns.verb.search(before)
        or patterns.function_word.search(phrase)
        or re.search(r"(?i)\b(?:anti|non|\w+o)[- ]$", phrase)
    )


def _has_predicate(after: str, grammar: ReportGrammar) -> bool:
    """Return whether the text after a mention says something of it, such as "was considered" or ": absent"."""
    vocabulary, verb = grammar.vocabulary, grammar.rules.diagnosis.verb
    phrases = [phrase.strip(" .") for phrase in _PHRASE_DELIMITER.split(re.split(r"(?i)\bwith(?:out)?\b", after)[0])]
    if re.match(r"(?i)or\b", phrases[0]) or (len(phrases) > 1 and not phrases[0] and re.match(r"(?i)or\b", phrases[1])):
        return True
    for index, phrase in enumerate(phrases):
        if (
            index
            and (
                vocabulary.names_marker(phrases[index - 1])
                or vocabulary.known.other_subjects.search(phrases[index - 1])
            )
            and not verb.match(phrase)
        ):
            continue
        remainder = vocabulary.signs.found.sub("", verb.sub("", phrase)).strip()
        if vocabulary.signs.deny.fullmatch(remainder) or vocabulary.signs.negative.fullmatch(remainder):
            return True
        if remainder and (verb.match(phrase) or (index == 0 and verb.search(phrase))):
            return True
    return False


def _choose_name(names: set[str], text: str) -> str:
    exact = names.difference(BROAD_DIAGNOSES) or names - {"diffuse_glioma"} or names
    is_mixed = re.search(r"(?i)\bmixed\b", text)
    if "h3_altered_glioma" in exact:
        return "h3_altered_glioma"
    if exact == {"glioblastoma", "astrocytoma"} and not re.search(r"(?i)IDH\W*mut", text):
        return "glioblastoma"  # "astrocytoma, grade IV" was its synonym
    if "oligoastrocytoma" in exact or (is_mixed and exact == {"astrocytoma", "oligodendroglioma"}):
        exact = exact - {"astrocytoma", "oligodendroglioma"} | {"oligoastrocytoma"}
    if len(exact) > 1 or (is_mixed and exact <= {"astrocytoma", "oligodendroglioma"}):
        raise AmbiguousTextError("it names two tumours")
    return exact.pop()
