"""The marker results of one sentence.

A result phrase is a run of known tokens around a marker's name. Other words may stand outside it, if it is
grammatically complete and no modifier covers it.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from gbm_cds.patients.text_extraction.claims import AmbiguousTextError, Claim
from gbm_cds.patients.text_extraction.pathology.clauses import Clause, split_clauses
from gbm_cds.patients.text_extraction.pathology.markers import STAIN, extract_marker_claim
from gbm_cds.patients.text_extraction.pathology.modifiers import REVIEW_REASONS, Modifier
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar
from gbm_cds.patients.text_extraction.pathology.sections import ReportSentence
from gbm_cds.patients.text_extraction.tokens import (
    ADJECTIVES,
    NAMES,
    NEGATIONS,
    VERDICTS,
    Token,
    filter_tokens,
    split_tokens,
)

_SUBJECTS = ("marker", "ki67")
_CLOSING_VERDICTS = ("found", "positive", "negative")
_COPULAS = ("is", "are", "was", "were")
_STRAY_MARK = re.compile(r"[^\w?+/<>()-]")
_ALLELE_FRACTION = re.compile(r"(?i)\b(?:VAF|allele (?:frequency|fraction))\b")
_HGVS_PREFIX = re.compile(r"\b[cp]\. ?[-(\dA-Z]")
_DETECTED = Token("detected", frozenset({("found", "")}))


def extract_results(
    sentence: ReportSentence, modifiers: Sequence[Modifier], method: str, is_diagnosis: bool, grammar: ReportGrammar
) -> Iterator[Claim | AmbiguousTextError]:
    """Yield a claim, or the reason for none, for each marker. is_diagnosis is true of the line of the diagnosis."""
    text = grammar.rules.results.explanation.split(sentence.text, 1)[0].rstrip(", ")
    tokens = _strip_stray_marks(split_tokens(text, grammar.lexicon))
    # "Immunostains show ..." holds for every marker that follows, and "... by immunostain" for those before.
    method = "" if is_diagnosis else STAIN if filter_tokens(tokens, "stain") else method
    for statement in _split_statements(tokens):
        label_verdict, statement = _split_verdict_label(statement)
        for start, end in _find_known_runs(statement):
            try:
                phrase = _trim_phrase(statement, start, end, sentence.has_topic_prefix)
                _check_context(phrase, statement, modifiers, is_diagnosis)
                clauses = split_clauses(phrase)
            except AmbiguousTextError as error:
                yield error
                continue
            for clause in clauses:
                if not clause.subject or not clause.subject.has_kind(*_SUBJECTS):
                    continue
                try:
                    _check_modifiers(clause, modifiers)
                    if clause.subject.has_kind("ki67"):
                        yield _extract_ki67(clause, statement)
                        continue
                    is_whole = len(phrase) == len(statement)
                    clause.parts += label_verdict or _infer_verdict(clause, sentence, method, is_whole, grammar)
                    yield extract_marker_claim(clause, method, is_diagnosis, grammar.vocabulary)
                except AmbiguousTextError as error:
                    yield error


def _strip_stray_marks(tokens: list[Token]) -> list[Token]:
    indices = [index for index, token in enumerate(tokens) if not _STRAY_MARK.fullmatch(token.text)]
    return tokens[indices[0] : indices[-1] + 1] if indices else []


def _split_statements(tokens: list[Token]) -> list[list[Token]]:
    """Split at semicolons, except where what follows names nothing and so only qualifies what precedes."""
    statements: list[list[Token]] = []
    for is_separator, group in groupby(tokens, lambda token: token.text == ";"):
        piece = [*group]
        if statements and (is_separator or not filter_tokens(piece, *NAMES, "diagnosis", "grade")):
            statements[-1] += piece
        else:
            statements.append(piece)
    return [statement[:-1] if statement[-1].text == ";" else statement for statement in statements]


def _split_verdict_label(statement: list[Token]) -> tuple[list[list[Token]], list[Token]]:
    """Split "Negative: no IDH mutation" into the verdict, as a part of a clause, and the rest."""
    if len(statement) > 2 and statement[0].has_kind(*_CLOSING_VERDICTS) and statement[1].has_kind("colon"):
        return [statement[:1]], statement[2:]
    return [], statement


def _find_known_runs(statement: list[Token]) -> Iterator[tuple[int, int]]:
    start = 0
    for is_known, group in groupby(statement, lambda token: bool(token.meanings)):
        run = [*group]
        if is_known and filter_tokens(run, *_SUBJECTS):
            yield start, start + len(run)
        start += len(run)


def _trim_phrase(statement: list[Token], start: int, end: int, has_topic_prefix: bool) -> list[Token]:
    """Return the tokens from start to end without those that belong to the unknown words on either side."""
    subjects = [index for index in range(start, end) if statement[index].has_kind(*_SUBJECTS)]
    if start > 0:
        error = _create_unknown_word_error(statement[start - 1])
        joins = [index for index in range(start, subjects[-1]) if statement[index].has_kind("join", "colon", "with")]
        verbs = [
            index
            for index in range(start, subjects[0])
            if statement[index].has_kind("affirm", "deny", "positive") or statement[index].text.lower() in _COPULAS
        ]
        opening = min(joins[:1] + verbs[:1], default=None)
        if opening is None or statement[opening].get_name("join") == "or":
            raise error
        start = opening + statement[opening].has_kind("join", "colon")
    if end < len(statement):
        error = _create_unknown_word_error(statement[end])
        closings = [index for index in range(max(start, subjects[0]) + 1, end) if _closes_phrase(statement, index)]
        if has_topic_prefix:
            # The unknown words may name another test, to which the verdict then belongs.
            closings = [index for index in closings if statement[index].text in "(;"]
        elif statement[end - 1].has_kind(*_CLOSING_VERDICTS) and not re.match(
            r"[/+]|(?i:.* for$)", f"{statement[end].text} {statement[end - 1].text}"
        ):
            closings.append(end)
        if not closings:
            raise error
        end = closings[-1]
    return statement[start:end]


def _closes_phrase(statement: list[Token], index: int) -> bool:
    token = statement[index]
    return token.has_kind("adjunct") or token.get_name("join") in (",", "and")


def _create_unknown_word_error(token: Token) -> AmbiguousTextError:
    return AmbiguousTextError(f"'{token.text}' is not a known word")


def _check_context(
    phrase: list[Token], statement: list[Token], modifiers: Sequence[Modifier], is_diagnosis: bool
) -> None:
    """Raise AmbiguousTextError if the words around phrase may change its meaning."""
    if is_diagnosis or not phrase:
        return
    for previous, token in zip([None, *phrase], phrase, strict=False):
        if token.has_kind("diagnosis") and not (previous and previous.text.lower() in ("this", "the")):
            raise AmbiguousTextError("it describes a tumour that is not the diagnosis")
    start, end = phrase[0].start, phrase[-1].start
    is_negated = any(
        modifier.kind == "negated" and modifier.trigger_start < start and modifier.covers(start)
        for modifier in modifiers
    )
    after = [token for token in statement if token.start > end]
    next_subject = next((token.start for token in filter_tokens(after, *NAMES, "tumour")), float("inf"))
    if is_negated or any(
        token.start < next_subject for token in filter_tokens(after, *NEGATIONS, "unsure", "unsettled")
    ):
        raise AmbiguousTextError("a negation beside it may apply to it")


def _check_modifiers(clause: Clause, modifiers: Sequence[Modifier]) -> None:
    """Raise AmbiguousTextError if a modifier covers the marker or its verdict. The clause resolves negation itself."""
    for modifier in modifiers:
        tokens = filter_tokens(clause.tokens, *_SUBJECTS, *VERDICTS, "number")
        if modifier.kind != "negated" and any(modifier.covers(token.start) for token in tokens):
            raise AmbiguousTextError(REVIEW_REASONS[modifier.kind])


def _infer_verdict(
    clause: Clause, sentence: ReportSentence, method: str, is_whole: bool, grammar: ReportGrammar
) -> list[list[Token]]:
    """Return the verdict of a clause that states none: that of its list, or "detected" for a reported variant."""
    tokens = clause.tokens
    if filter_tokens(tokens, *VERDICTS) or not is_whole:
        return []
    if sentence.list_verdict:
        return [split_tokens(sentence.list_verdict, grammar.lexicon)]
    colon = max((token.start for token in filter_tokens(tokens, "colon")), default=-1)
    label, value = ([token for token in tokens if (token.start > colon) == is_value] for is_value in (False, True))
    variants = [token.text for token in filter_tokens(value, "variant")]
    dna_changes = [variant for variant in variants if ">" in variant]
    has_one_variant = variants and len(dna_changes) <= 1 and len(variants) - len(dna_changes) <= 1
    # A list of the variants that a test covers has no allele fractions, and follows an introduction.
    is_reported = (
        filter_tokens(label, "marker", "molecular")
        or _ALLELE_FRACTION.search(sentence.text)
        or (not label and sentence.opens_result and _HGVS_PREFIX.search(sentence.text))
    )
    has_score = any(not re.fullmatch(r"[1-9][\d.]* ?%", token.text) for token in filter_tokens(tokens, "number"))
    is_ambiguous = method == STAIN or has_score or filter_tokens(label, "variant") or filter_tokens(value, "assay")
    return [[_DETECTED]] if has_one_variant and is_reported and not is_ambiguous else []


def _extract_ki67(clause: Clause, statement: list[Token]) -> Claim:
    assert clause.subject
    after = [token for token in statement if token.start > clause.subject.start]
    next_subject = next((token.start for token in filter_tokens(after, "marker", "other_subjects")), float("inf"))
    numbers = {token for token in filter_tokens(after, "number") if token.start < next_subject and "%" in token.text}
    own_numbers = filter_tokens(clause.tokens, "number")
    exact = len({*numbers, *own_numbers}) == len(own_numbers) == 1 and re.fullmatch(
        r"(\d+(?:[.,]\d\d?)?) ?%", own_numbers[0].text
    )
    if not exact or filter_tokens(clause.tokens, *NEGATIONS, *ADJECTIVES, "unsure", "unsettled"):
        raise AmbiguousTextError("it gives no single percentage")
    percent = float(exact[1].replace(",", "."))
    if percent > 100:
        raise AmbiguousTextError("it is over 100%")
    return Claim("ki67", int(percent) if percent.is_integer() else percent, "numbers.ki67", STAIN)
