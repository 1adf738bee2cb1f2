"""A clinician's sentence: scores, treatments and their dates, and the working diagnosis."""

import re
from collections.abc import Iterator
from dataclasses import replace

from gbm_cds.patients.text_extraction.claims import AmbiguousTextError, Claim
from gbm_cds.patients.text_extraction.dates import find_dates, parse_date_at
from gbm_cds.patients.text_extraction.therapy import extract_therapy_claims
from gbm_cds.patients.text_extraction.tissue import extract_trait_claims, find_diagnosis
from gbm_cds.patients.text_extraction.tokens import NEGATIONS, filter_tokens, tokenise_sentence
from gbm_cds.patients.text_extraction.vocabulary import Vocabulary

_CLAUSE_END = re.compile(r"[,;](?! ?(?:19|20)\d\d)|\b(?:but|now|followed by|then)\b", re.IGNORECASE)
# One number, and neither a range nor the start of a date.
_SCORE = re.compile(r"[ :=(]*(\d{1,3})(?: ?%|/100|/[45](?!/))?(?!\w|[.,/]\d| ?%? ?(?:[-+>/]|to\b|or\b|->|→) ?[\d>]|\+)")
_SCALES = {"karnofsky": range(10, 101, 10), "ecog": range(5)}
_BEFORE_DATE = re.compile(r"(?:[ :(]|\b(?:on|in|date|of|was|were|performed|done|achieved|dated)\b)*", re.IGNORECASE)
_BLOOD_COUNT = re.compile(r"\bblood (?:counts?|tests?|loss)\b", re.IGNORECASE)
_BOUND = re.compile(r"\bor (?:more|less|better|worse|above|below|higher|lower)\b")
# What may stand before and after the date in "2026-03-02: right frontal craniotomy" or "MRI of 2026-09-24 showed ...".
_BEFORE_LEADING_DATE = re.compile(r"(?:on |(?:the )?(?:brain )?MRI (?:brain )?(?:on|of|from|dated) )?", re.IGNORECASE)
_AFTER_LEADING_DATE = re.compile(
    r"[ ,:-]*(?:(?:she|he|the patient|patient|underwent|had|showed|shows|confirmed|demonstrated|an?|left|right|awake|"
    r"repeat|second|gross|total|subtotal|partial|frontal|temporal|parietal|occipital|tumou?r|clear|unequivocal)[ -])*",
    re.IGNORECASE,
)
# The method of a score that was taken before an operation, whatever the date of the note that reports it.
PREOPERATIVE = "pre-operative"


def extract_performance_scores(sentence: str, vocabulary: Vocabulary) -> Iterator[Claim | AmbiguousTextError]:
    cues = vocabulary.cues
    for fact, scale in _SCALES.items():
        for name in getattr(vocabulary.numbers, fact).finditer(sentence):
            score = _SCORE.match(sentence, name.end())
            clause, preoperative_count = cues.preoperative.subn(" ", _get_enclosing_clause(sentence, name))
            is_not_current = cues.earlier.search(clause) or cues.planned.search(clause)
            try:
                day = _read_following_date(sentence, score.end()) if score else ""
            except AmbiguousTextError:
                day = ""
            is_misdated = not day and re.search(r"\b(?:19|20)\d\d\b", clause)
            is_open = vocabulary.has_hedge(sentence) or vocabulary.has_negation(clause) or _BOUND.search(clause)
            if is_open or is_not_current or is_misdated:
                yield AmbiguousTextError("it may not be the patient's present score")
            elif score and int(score[1]) in scale:
                method = PREOPERATIVE if preoperative_count and not day else ""
                yield Claim(fact, int(score[1]), f"numbers.{fact}", method, when=day)
            else:
                yield AmbiguousTextError("it gives no single score")


def extract_treatment_claims(
    sentence: str, vocabulary: Vocabulary, document_date: str = ""
) -> Iterator[Claim | AmbiguousTextError]:
    """For a `sentence` from a report that is about a glioma. `document_date` stands for "today"."""
    # Blood counts are a usual reason to stop a drug, and name no organ that was treated.
    names_other_organ = vocabulary.context.other_site.search(_BLOOD_COUNT.sub("", sentence))
    if names_other_organ or vocabulary.context.other_tumour.search(sentence):
        if vocabulary.mentions_treatment(sentence) and not vocabulary.has_negation(sentence):
            yield AmbiguousTextError("it may be about another tumour or organ")
        return
    yield from extract_therapy_claims(sentence, vocabulary, document_date)
    dates = {}
    for fact, pattern in vocabulary.events.items():
        for match in pattern.finditer(sentence):
            try:
                if _is_asserted(sentence, match, vocabulary) and (
                    date := _read_following_date(sentence, match.end()) or _read_leading_date(sentence, match)
                ):
                    _require_known_qualifier(sentence, match, vocabulary)
                    dates[fact] = date
                    yield Claim(fact, date, f"events.{fact}", classify_operation(match[0], vocabulary), when=date)
            except AmbiguousTextError as error:
                yield error
    for fact, values in vocabulary.phrases.items():
        asserted_values = [
            value
            for value, pattern in values.items()
            if any(_is_plainly_asserted(sentence, match, vocabulary) for match in pattern.finditer(sentence))
        ]
        if len(asserted_values) > 1:
            yield AmbiguousTextError("it gives two answers")
        elif asserted_values and not (
            asserted_values[0] == "untreated"
            and vocabulary.cues.earlier.search(values[asserted_values[0]].sub("", sentence))
        ):
            yield Claim(
                fact,
                asserted_values[0],
                f"phrases.{fact}",
                when=dates.get("surgery_date", "") if fact == "resection" else "",
            )


def extract_working_diagnosis(sentence: str, vocabulary: Vocabulary) -> Iterator[Claim]:
    """A diagnosis that someone other than a pathologist states. Its own clause must be in known words."""
    mentions = [match for pattern in vocabulary.diagnoses.values() if (match := pattern.search(sentence))]
    if not mentions:
        return
    first = min(mentions, key=lambda match: match.start())
    clause = _get_enclosing_clause(sentence, first)
    tokens = tokenise_sentence(clause, vocabulary)
    following = _CLAUSE_END.split(sentence[first.end() :])[1:2]
    denied_after = any(_is_bare_negation(rest, vocabulary) for rest in following)
    if vocabulary.has_hedge(sentence) or vocabulary.context.other_tumour.search(sentence) or denied_after:
        raise AmbiguousTextError("it is hedged, or not about this patient")
    if filter_tokens(tokens, *NEGATIONS, "unsettled") or any(token.get_name("join") == "or" for token in tokens):
        raise AmbiguousTextError("the diagnosis is denied or still open")
    if unknown := next((token for token in tokens if not token.meanings), None):
        raise AmbiguousTextError(f"'{unknown.text}' is not a known word")
    if diagnosis := find_diagnosis(tokenise_sentence(sentence, vocabulary)):
        yield replace(diagnosis, recurrent=bool(vocabulary.cues.recurrent.search(clause)))
        yield from extract_trait_claims(clause, vocabulary)


def classify_operation(text: str, vocabulary: Vocabulary) -> str:
    return (
        "resection"
        if vocabulary.context.resection.search(text)
        else "biopsy"
        if vocabulary.context.biopsy.search(text)
        else ""
    )


def _require_known_qualifier(sentence: str, event: re.Match[str], vocabulary: Vocabulary) -> None:
    """In "meniscus resection" or "hernia recurrence", the word before `event` makes it another disease's."""
    tokens = tokenise_sentence(sentence[: event.start()], vocabulary)
    word = tokens[-1].text if tokens and not tokens[-1].meanings else ""
    if word.isalpha() and not (_AFTER_LEADING_DATE.fullmatch(f"{word} ") or vocabulary.therapy.filler.fullmatch(word)):
        raise AmbiguousTextError(f"'{word}' is not a known word")


def _read_following_date(sentence: str, position: int) -> str:
    gap = _BEFORE_DATE.match(sentence, position)
    return parse_date_at(sentence, gap.end() if gap else position)


def _read_leading_date(sentence: str, event: re.Match[str]) -> str:
    mentions = find_dates(sentence)
    if len(mentions) != 1 or mentions[0].end > event.start():
        return ""
    day, start, end = mentions[0]
    is_leading = _BEFORE_LEADING_DATE.fullmatch(sentence, 0, start)
    return day if is_leading and _AFTER_LEADING_DATE.fullmatch(sentence, end, event.start()) else ""


def _is_bare_negation(text: str, vocabulary: Vocabulary) -> bool:
    tokens = tokenise_sentence(text, vocabulary)
    return bool(filter_tokens(tokens, *NEGATIONS)) and all(
        token.has_kind(*NEGATIONS, "found", "plain") for token in tokens
    )


def _is_asserted(sentence: str, match: re.Match[str], vocabulary: Vocabulary) -> bool:
    """A negation within the phrase, as in "no prior therapy", is part of its meaning."""
    rest = _get_enclosing_clause(sentence, match).replace(match[0], " ")
    # In "no surgery, radiotherapy or chemotherapy" the negation reaches past the comma.
    listed = re.search(r"\bn?or\b", sentence[match.start() :]) and vocabulary.has_negation(sentence[: match.start()])
    open_question = vocabulary.cues.planned.search(rest) or vocabulary.cues.unsettled.search(rest)
    return not (vocabulary.has_hedge(sentence) or vocabulary.has_negation(rest) or open_question or listed)


def _is_plainly_asserted(sentence: str, match: re.Match[str], vocabulary: Vocabulary) -> bool:
    """With no date to show that a thing was done, any unknown word beside it might mean that it wasn't."""
    rest = _get_enclosing_clause(sentence, match).replace(match[0], " ")
    return _is_asserted(sentence, match, vocabulary) and all(
        token.meanings for token in tokenise_sentence(rest, vocabulary)
    )


def _get_enclosing_clause(sentence: str, match: re.Match[str]) -> str:
    return _CLAUSE_END.split(sentence[: match.start()])[-1] + match[0] + _CLAUSE_END.split(sentence[match.end() :])[0]
