"""Split a report into sentences, each with its section, its specimen part and its addendum."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gbm_cds.patients.text_extraction.layout import SENTENCE_END
from gbm_cds.patients.text_extraction.pathology.headings import (
    DECORATION,
    LABEL_COLON,
    MAX_LABEL_LENGTH,
    HeadingMatcher,
)
from gbm_cds.patients.text_extraction.pathology.lines import LineUnwrapper
from gbm_cds.patients.text_extraction.pathology.modifiers import find_modifiers
from gbm_cds.patients.text_extraction.pathology.normalisation import repair_spelling
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar, Section
from gbm_cds.patients.text_extraction.tokens import VERDICTS, filter_tokens, split_tokens

DIAGNOSIS_SECTIONS: tuple[Section, ...] = ("unlabelled", "result", "diagnosis", "final", "integrated")  # by precedence
RESULT_SECTIONS: tuple[Section, ...] = (*DIAGNOSIS_SECTIONS, "comment", "stains")


@dataclass(frozen=True)
class ReportSentence:
    text: str
    section: Section
    text_index: int = 0  # of the observation that holds it
    part: int = 0  # counts the specimen parts and the headings, so equal numbers mean one part under one heading
    is_addendum: bool = False
    is_correction: bool = False  # its heading says so
    is_extracranial: bool = False
    topic: str = ""  # the test that the last title named
    has_topic_prefix: bool = False  # `text` is the topic, a colon and the sentence as written
    list_verdict: str = ""  # "detected" or "negative", under a heading such as "Variants detected"
    is_title: bool = False
    opens_result: bool = False  # it comes straight after a heading or a title


class SectionParser:
    """Reads the observations of one report in order. A part and an addendum may span several of them."""

    def __init__(self, title: str, grammar: ReportGrammar) -> None:
        self._grammar, self._vocabulary, self._layout = grammar, grammar.vocabulary, grammar.rules.layout
        self._title = self._vocabulary.context.test_purpose.sub("", title)
        self._state = ReportSentence("", "unlabelled")
        self._awaits_result = False
        self._topic_is_label = False
        self._section_is_empty = True
        self._headings = HeadingMatcher(grammar)

    def parse_observation(self, text_index: int, label: str, body: str) -> Iterator[ReportSentence]:
        """Yield the sentences of body. label or the report's title may be all that names a bare result's test."""
        self._start_observation(text_index, self._vocabulary.context.test_purpose.sub("", label))
        lines = [*LineUnwrapper(self._headings, self._grammar).unwrap_lines(body)]
        for (line, has_part_label), (next_line, _) in zip(lines, [*lines[1:], ("", False)], strict=False):
            yield from self._parse_line(line, has_part_label, next_line)

    def _start_observation(self, text_index: int, label: str) -> None:
        vocabulary = self._vocabulary
        names_test = bool(
            vocabulary.names_subject(label)
            or self._layout.grade_label.fullmatch(label)
            or any(pattern.search(label) for _, pattern in vocabulary.numbers)
        )
        section = self._headings.classify_heading(label) or next(
            (name for name, pattern in vocabulary.headings.items() if pattern.search(label)), "unlabelled"
        )
        if vocabulary.has_hedge(label):
            section = "ignored"
        elif names_test and section == "specimen":
            section = "result"
        elif section in ("final", "diagnosis") and not self._layout.addendum.search(label):
            section = "unlabelled"  # senders file whole reports under the code of the final diagnosis
        self._state = ReportSentence(
            "",
            section,
            text_index,
            self._state.part + (not names_test),
            is_addendum=bool(self._layout.addendum.search(label)),
            is_correction=bool(self._vocabulary.cues.revision.search(label)),
            topic=label if names_test else self._title if vocabulary.names_subject(self._title) else "",
        )
        self._topic_is_label = self._section_is_empty = True
        self._awaits_result = names_test or bool(vocabulary.context.generic_label.fullmatch(label))

    def _parse_line(self, line: str, has_part_label: bool, next_line: str) -> Iterator[ReportSentence]:
        line_state = None
        while heading := self._headings.match_heading(line):
            section, heading_text, line = heading
            if line and section in ("method", "specimen"):
                line_state = replace(self._state, section=section)
                break
            self._enter_section(section, heading_text)
        if not re.search(r"\w", line):
            return
        opens_result, self._section_is_empty = self._section_is_empty or self._awaits_result, False
        state = line_state or self._state
        if state.section in (*DIAGNOSIS_SECTIONS, "specimen") and (
            site := self._match_site(line, state, has_part_label)
        ):
            context = self._vocabulary.context
            is_extracranial = bool(context.other_site.search(site) and not context.brain.search(site))
            part = self._state.part + (state.section != "specimen")
            self._state = replace(self._state, part=part, is_extracranial=is_extracranial, list_verdict="")
            yield replace(self._state, text=site, section="specimen")
            line = line[len(site) :].lstrip(" :;-")
            state = replace(self._state, section="result") if state.section == "specimen" else self._state
        elif state.section in RESULT_SECTIONS:
            if self._start_list(line):
                return
            if self._is_title(line, next_line):
                self._state = replace(self._state, topic=line.rstrip(":"), list_verdict="")
                self._awaits_result, self._topic_is_label = True, False
                yield replace(self._state, text=line, is_title=True)
                return
            if line.lower().endswith((":", "as follows.", "the following")):
                self._introduce_list(line)
                if not self._vocabulary.names_subject(line):
                    return
            elif state.list_verdict and not self._names_gene(line):
                state = self._state = replace(state, list_verdict="")
        yield from self._split_sentences(line, replace(state, opens_result=opens_result))

    def _split_sentences(self, line: str, state: ReportSentence) -> Iterator[ReportSentence]:
        vocabulary = self._vocabulary
        # Under the name "IDH1 R132H", even "no IDH mutation" speaks of that one variant.
        names_variant = self._topic_is_label and any(
            marker.variants.search(state.topic) for marker in vocabulary.markers.values()
        )
        for text in filter(None, SENTENCE_END.split(line)):
            is_topic_result = (
                self._awaits_result and state.topic and (names_variant or not vocabulary.names_subject(text))
            )
            yield replace(
                state,
                text=self._prefix_topic(text, state) if is_topic_result else text,
                has_topic_prefix=bool(is_topic_result),
            )
            self._awaits_result = False
            # A later bare "Result:" may belong to a test whose title was not recognised.
            if not self._topic_is_label and state.section in RESULT_SECTIONS and self._has_verdict(text):
                self._state = replace(self._state, topic="")
            if vocabulary.cues.tumour_free.search(text) and not vocabulary.context.glioma.search(line):
                state = replace(state, section="ignored") if state.section in DIAGNOSIS_SECTIONS else state

    def _prefix_topic(self, text: str, state: ReportSentence) -> str:
        """A numeral can be repaired only once "Grade" stands before it."""
        prefixed = f"{state.topic}: {text}"
        is_grade = self._layout.grade_label.fullmatch(state.topic)
        return repair_spelling(prefixed, self._grammar.rules.spelling) if is_grade else prefixed

    def _enter_section(self, section: Section, heading: str) -> None:
        state = self._state
        self._awaits_result = bool(self._vocabulary.context.generic_label.fullmatch(heading))
        # "Result:" does not end a history or a list of stains, nor does "Diagnosis:" end a frozen section's heading.
        if (self._awaits_result and state.section in ("stains", "history")) or (
            section == "diagnosis" and state.section == "frozen" and self._section_is_empty
        ):
            return
        opens_addendum = bool(self._layout.addendum.search(heading))
        # An addendum may be printed above the report, whose body then ends it.
        continues = not opens_addendum and section not in ("gross", "frozen", "history")
        self._state = replace(
            state,
            section=section,
            part=state.part + 1,
            is_addendum=opens_addendum or (state.is_addendum and continues),
            is_correction=bool(self._vocabulary.cues.revision.search(heading)) or (state.is_correction and continues),
            is_extracranial=state.is_extracranial and section != "comment" and not opens_addendum,
            list_verdict="",
        )
        self._section_is_empty = True

    def _start_list(self, line: str) -> bool:
        label = line.strip(DECORATION + ":")
        for verdict, pattern in (("detected", self._layout.positive_list), ("negative", self._layout.negative_list)):
            # As the answer to a title, "Mutation detected" is a result.
            if pattern.fullmatch(label) and (line.endswith(":") or not self._awaits_result):
                self._state = replace(self._state, list_verdict=verdict)
                return True
        return False

    def _introduce_list(self, line: str) -> None:
        """What follows a colon may be a list of anything, such as of the diagnoses that were rejected."""
        label, vocabulary = SENTENCE_END.split(line)[-1][-MAX_LABEL_LENGTH:], self._vocabulary
        kinds = {modifier.kind for modifier in find_modifiers(label, self._grammar)}
        if vocabulary.context.stain.search(label) and not kinds:
            self._state = replace(self._state, section="stains")
        elif self._layout.neutral_label.search(label) and (kinds <= {"pending"} or len(label.split()) <= 3):
            return
        elif kinds or any(
            pattern.search(label)
            for pattern in (
                self._layout.list_introduction,
                self._grammar.rules.diagnosis.verb,
                *vocabulary.diagnoses.values(),
            )
        ):
            self._state = replace(self._state, section="ignored")

    def _match_site(self, line: str, state: ReportSentence, has_part_label: bool) -> str:
        """Return the start of a line such as "Brain, left frontal, resection: ...", which names a specimen part."""
        vocabulary = self._vocabulary
        head = LABEL_COLON.split(line, 1)[0]
        if vocabulary.names_subject(head) and not self._layout.procedure.fullmatch(head.split()[-1]):
            head = re.split(r" -+ |; |\. ", head)[0]
            if vocabulary.names_subject(head):
                return ""
        if len(head) > MAX_LABEL_LENGTH:
            return ""
        names_procedure = self._layout.procedure.search(head)
        names_site = vocabulary.context.brain.search(head) or vocabulary.context.other_site.search(head)
        is_label = len(head) < len(line)
        kinds = {modifier.kind for modifier in find_modifiers(self._layout.site_cue.sub("", head), self._grammar)}
        # A surgeon's label may be hedged, as in "Possible margin, excision:".
        if has_part_label and is_label and (not kinds or self._layout.procedure.search(" ".join(head.split()[-1:]))):
            return head
        if kinds or (not is_label and self._grammar.rules.diagnosis.verb.search(head)):
            return ""
        is_site = (names_site and (is_label or names_procedure or len(head.split()) <= 8)) or (
            names_procedure and is_label
        )
        is_finding = vocabulary.context.other_tumour.search(head) or vocabulary.cues.tumour_free.search(head)
        return head if state.section == "specimen" or (is_site and not is_finding) else ""

    def _is_title(self, line: str, next_line: str) -> bool:
        """Return whether line only names a test, whose result follows."""
        if self._layout.grade_label.fullmatch(line.rstrip(":")):
            return True
        if len(line) > 120 or self._state.list_verdict or not self._vocabulary.names_marker(line):
            return False
        tokens = split_tokens(line, self._grammar.lexicon)
        if not all(token.meanings for token in tokens) or filter_tokens(tokens, *VERDICTS, "number", "diagnosis"):
            return False
        # A variant alone is a sequencing result, unless a verdict on it follows.
        is_answered = self._has_verdict(next_line) and not self._vocabulary.names_subject(next_line)
        is_answered |= bool(self._vocabulary.context.generic_label.fullmatch(next_line.partition(":")[0]))
        return (
            is_answered
            or line.endswith(":")
            or not filter_tokens(tokens, "variant")
            or tokens[-1].has_kind("assay", "molecular", "stain")
        )

    def _has_verdict(self, text: str) -> bool:
        return bool(filter_tokens(split_tokens(text[:MAX_LABEL_LENGTH], self._grammar.lexicon), *VERDICTS))

    def _names_gene(self, line: str) -> bool:
        return self._vocabulary.names_marker(line) or bool(self._vocabulary.known.other_subjects.search(line))
