"""Recognise the headings of a report, also where they are misspelt or share a line with other text."""

import re
from collections.abc import Iterator

from gbm_cds.patients.text_extraction.pathology.normalisation import repair_heading
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar, Section

MAX_LABEL_LENGTH = 200
MAX_HEADING_WORDS = 6
LABEL_COLON = re.compile(r":(?!\d\d\b(?! ?%))")
DECORATION = " *=-._#',·•~\""
_RUN_IN_SECTIONS = ("gross", "integrated", "final", "diagnosis", "comment")
_PROSE_CONTINUATION = re.compile(r"[a-z]| ?,| (?i:of|is|will|provided|discrepancy)\b")


class HeadingMatcher:
    """One is made for each report, since it memoises the report's text."""

    def __init__(self, grammar: ReportGrammar) -> None:
        self._grammar, self._vocabulary, self._layout = grammar, grammar.vocabulary, grammar.rules.layout
        self._heading_cache: dict[str, Section | None] = {}

    def classify_heading(self, text: str) -> Section | None:
        if len(text) > MAX_LABEL_LENGTH:
            return None
        if text not in self._heading_cache:
            bare = re.sub(r" ?\([^()]*\)$", "", text.strip(DECORATION)).strip(DECORATION)
            section = self._look_up_heading(bare)
            if not section and bare[:1].isupper() and bare.count(" ") < 4 and not text.endswith("."):
                section = self._look_up_heading(repair_heading(bare, self._grammar.rules.heading_spelling))
            self._heading_cache[text] = section
        return self._heading_cache[text]

    def _look_up_heading(self, text: str) -> Section | None:
        headings = (*self._grammar.rules.sections.items(), *self._vocabulary.headings.items())
        return next((section for section, pattern in headings if pattern.fullmatch(text)), None)

    def match_heading(self, line: str) -> tuple[Section, str, str] | None:
        """Return the section, the text and the remainder of a heading at the start of line."""
        head, *rest = LABEL_COLON.split(line, 1)
        if section := self.classify_heading(head):
            return section, head.strip(DECORATION), "".join(rest).strip()
        return self._match_run_in_heading(line.lstrip(DECORATION))

    def _match_run_in_heading(self, line: str) -> tuple[Section, str, str] | None:
        """Text extraction runs a heading, without its colon, into whatever is printed beside it."""
        for section, pattern in self._grammar.rules.sections.items():
            match = pattern.match(line) if section in _RUN_IN_SECTIONS and line[:1].isupper() else None
            if not match or _PROSE_CONTINUATION.match(remainder := line[match.end() :]):
                continue
            if not match[0].isupper() and remainder[1:2].islower():
                continue
            if " " in match[0] or match[0].isupper() or self._vocabulary.names_subject(remainder[:MAX_LABEL_LENGTH]):
                return section, match[0], remainder.lstrip(DECORATION)
        return None

    def split_at_headings(self, line: str) -> Iterator[str]:
        """Yield the pieces of line, cut before each heading that does not start it."""
        start = 0
        for colon in LABEL_COLON.finditer(line):
            window_start = max(start, colon.start() - MAX_LABEL_LENGTH)
            word_starts = [
                window_start + word.start() for word in re.finditer(r"\S+", line[window_start : colon.start()])
            ]
            for position in word_starts[-MAX_HEADING_WORDS:]:
                heading = line[position : colon.start()]
                if heading[0].isupper() and (section := self.classify_heading(heading)):
                    follows_sentence = line[position - 2 : position] in (". ", ") ") or (
                        section == "diagnosis" and line[position - 2 : position] == ": "
                    )
                    is_major = (
                        (" " in heading or self._layout.addendum.search(heading))
                        and section not in ("diagnosis", "method", "stains")
                        and not line[:position].endswith(", ")
                    )
                    if position > start + 3 and (follows_sentence or is_major):
                        yield line[start:position].strip()
                        start = position
                    break
        yield line[start:]
