"""Join the lines that a sender or a page wrapped, so that "no evidence of" stays with what follows it."""

import re
from collections.abc import Iterator

from gbm_cds.patients.text_extraction.layout import MIN_WRAPPED_LINE_LENGTH
from gbm_cds.patients.text_extraction.pathology.headings import MAX_LABEL_LENGTH, HeadingMatcher
from gbm_cds.patients.text_extraction.pathology.modifiers import find_modifiers
from gbm_cds.patients.text_extraction.pathology.normalisation import normalise_lines, repair_spelling
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar

_PART_LETTERS = r"(?:\(?[A-Z]\d?(?:\.?(?:, ?| ?[-&] ?|,? (?i:and) )[A-Z]){0,8}[.):]\)?|(?i:part|specimen) [A-Z\d][.:])"
_BULLET = re.compile(rf"(?:(?P<part>{_PART_LETTERS}) ?|[-*•]+ ?|\(?\d\d?(?:[,-] ?\d)*[.)] ?)(?=\D|1p|19q|$)")


class LineUnwrapper:
    def __init__(self, headings: HeadingMatcher, grammar: ReportGrammar) -> None:
        self._headings = headings
        self._grammar, self._vocabulary, self._layout = grammar, grammar.vocabulary, grammar.rules.layout

    def unwrap_lines(self, body: str) -> Iterator[tuple[str, bool]]:
        """Yield each logical line, and whether a part's letter began it. A wrapped sentence is joined again."""
        pieces: list[str] = []
        has_part_label = False
        for line in (piece for raw in normalise_lines(body) for piece in self._headings.split_at_headings(raw)):
            bullet = _BULLET.match(line)
            if pieces and not (re.search(r"\w", line) and self._is_continuation(pieces[-1], line, bool(bullet))):
                yield self._join_lines(pieces), has_part_label
                pieces = []
            if not pieces:
                has_part_label = bool(bullet and bullet["part"])
                while bullet:
                    line = line[bullet.end() :]
                    bullet = _BULLET.match(line[:40])
            if re.search(r"\w", line):
                pieces.append(line)
        if pieces:
            yield self._join_lines(pieces), has_part_label

    def _join_lines(self, pieces: list[str]) -> str:
        text = "".join(piece if re.search(r"\w-$", piece[-2:]) else f"{piece} " for piece in pieces).strip()
        return repair_spelling(text, self._grammar.rules.spelling)

    def _is_continuation(self, previous: str, line: str, has_bullet: bool) -> bool:
        vocabulary, cues = self._vocabulary, self._vocabulary.cues
        previous_tail = previous[-MAX_LABEL_LENGTH:]
        ends_open = any(
            pattern.fullmatch(" ".join(previous_tail.split()[-count:]))
            for pattern in (cues.runs_on, self._layout.line_continuation)
            for count in (1, 2)
        )
        if has_bullet or previous.endswith((".", ":")):
            return False
        if heading := self._headings.match_heading(line):
            return (
                ends_open
                and heading[0] == "diagnosis"
                and bool(self._headings.classify_heading(f"{' '.join(previous_tail.split()[-2:])} {heading[1]}"))
            )
        if self._headings.classify_heading(previous):
            return False
        if ends_open or previous.endswith((",", "-", "/")) or previous_tail.rfind("(") > previous_tail.rfind(")"):
            return True
        if cues.carries_on.match(line) or re.match(r"[a-z]{2}|\(|WITH\b|AND\b", line):
            return True
        is_complete = vocabulary.names_subject(previous_tail) and not find_modifiers(previous_tail, self._grammar)
        return (
            len(previous) >= MIN_WRAPPED_LINE_LENGTH
            and not is_complete
            and (
                ":" not in line
                or (not vocabulary.names_subject(line.split(":")[0]) and bool(self._layout.procedure.search(line)))
            )
        )
