"""From the lines of a report to its sentences, each with the heading and the specimen that it stands under."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gbm_cds.patients.text_extraction.tokens import VERDICTS, filter_tokens, tokenise_sentence
from gbm_cds.patients.text_extraction.vocabulary import SectionRole, Vocabulary

_BULLET = re.compile(r"(?:[-*•]+ ?|\(?(?:[A-Z]\d?|\d{1,2})[.)] |(?i:part|specimen) [A-Z\d][.:] ?)(?=\D|1p|19q)")
_LABELLED = re.compile(r"([^:]{1,120}):(?!\d\d\b(?! ?%)) ?(.*)")
_ABBREVIATIONS = ("vs", "e.g", "i.e", "c", "p", "approx", "gr", "dr", "st")
SENTENCE_END = re.compile(
    "".join(rf"(?<!\b{re.escape(word)}\.)" for word in _ABBREVIATIONS) + r"(?<=[.!]) ", re.IGNORECASE
)
_DASHES = dict.fromkeys(map(ord, "‐‑‒–—−"), "-")
# Senders wrap text at 60 to 80 columns, so a line this long may have been cut.
MIN_WRAPPED_LINE_LENGTH = 58


@dataclass(frozen=True)
class Sentence:
    text: str
    role: SectionRole = "result"
    is_extracranial: bool = False  # under a specimen from outside the brain
    topic: str = ""  # the test that the last title named


def split_sentences(text: str, label: str, title: str, vocabulary: Vocabulary) -> Iterator[Sentence]:
    """`label` names the observation and `title` the report. Either may be all that says what a bare result is of."""
    label, title = (vocabulary.context.test_purpose.sub("", name) for name in (label, title))
    named = vocabulary.names_subject(label) or any(pattern.search(label) for _, pattern in vocabulary.numbers)
    role: SectionRole = next((role for role, pattern in vocabulary.headings.items() if pattern.search(label)), "result")
    if vocabulary.has_hedge(label):
        role = "ignored"
    elif named and role == "specimen":
        role = "result"
    section = Sentence("", role, topic=label if named else title if vocabulary.names_subject(title) else "")
    expects_result = named or bool(vocabulary.context.generic_label.fullmatch(label))
    # Under the name "IDH1 R132H", even "no IDH mutation" speaks of that one variant.
    narrowed = any(marker.variants.search(label) for marker in vocabulary.markers.values())
    for line in _unwrap_lines(text, vocabulary):
        head, rest = match.groups() if (match := _LABELLED.fullmatch(line)) else (line, "")
        line_context = section
        if heading := _classify_heading(head, vocabulary):
            expects_result = bool(vocabulary.context.generic_label.fullmatch(head))
            # A mere "Result:" doesn't end a patient's history, or a list of stains.
            line_context = (
                section if expects_result and section.role in ("stains", "history") else replace(section, role=heading)
            )
            section, line = section if rest and heading in ("method", "specimen") else line_context, rest
            head, rest = match.groups() if (match := _LABELLED.fullmatch(line)) else (line, "")
        if line_context.role != "history" and (site := _read_specimen_site(line, head, line_context.role, vocabulary)):
            is_extracranial = bool(
                vocabulary.context.other_site.search(site) and not vocabulary.context.brain.search(site)
            )
            line_context = replace(
                line_context,
                role="result" if line_context.role == "specimen" else line_context.role,
                is_extracranial=is_extracranial,
            )
            section = replace(section, is_extracranial=is_extracranial)
            yield replace(line_context, text=site, role="specimen")
            line = line[len(site) :].lstrip(" :-")
        elif _is_title(line, vocabulary):
            section, expects_result = replace(section, topic=line.rstrip(":")), True
            yield replace(line_context, text=line)
            continue
        elif line.lower().endswith((":", "as follows.")):
            # What follows may be a list of anything, such as of what was not found.
            stains = (
                vocabulary.context.stain.search(line)
                and not vocabulary.has_hedge(line)
                and not vocabulary.has_negation(line)
            )
            section = replace(section, role="stains" if stains and section.role != "history" else "ignored")
        for sentence in filter(None, SENTENCE_END.split(line)):
            is_topic_result = (
                expects_result and line_context.topic and (narrowed or not vocabulary.names_subject(sentence))
            )
            yield replace(line_context, text=f"{line_context.topic}: {sentence}" if is_topic_result else sentence)
            expects_result = narrowed = False
            if vocabulary.cues.tumour_free.search(sentence) and not vocabulary.context.glioma.search(line):
                line_context = replace(line_context, role="ignored")


def _classify_heading(text: str, vocabulary: Vocabulary) -> SectionRole | None:
    bare = re.sub(r" ?\([^()]*\)$", "", text).strip(" *=-.")
    return next((role for role, pattern in vocabulary.headings.items() if pattern.fullmatch(bare)), None)


def _read_specimen_site(line: str, head: str, role: SectionRole, vocabulary: Vocabulary) -> str:
    """The start of a line such as "Brain, left frontal, resection: ...", which says where a specimen is from."""
    head = head.split(" - ")[0] if vocabulary.names_subject(head) else head
    context = vocabulary.context
    located = context.brain.search(head) or context.other_site.search(head)
    taken = context.resection.search(head) or context.biopsy.search(head)
    labels = line.startswith(f"{head}:") or ("," in head and taken and not head.endswith("."))
    plain = not (
        vocabulary.names_subject(head)
        or vocabulary.has_hedge(head)
        or vocabulary.has_negation(head)
        or vocabulary.cues.earlier.search(head)
    )
    return head if plain and (role == "specimen" or (located and labels)) else ""


def _is_title(line: str, vocabulary: Vocabulary) -> bool:
    if len(line) > 120 or not vocabulary.names_marker(line):
        return False
    tokens = tokenise_sentence(line, vocabulary)
    return all(token.meanings for token in tokens) and not filter_tokens(tokens, *VERDICTS, "number", "diagnosis")


def _unwrap_lines(text: str, vocabulary: Vocabulary) -> list[str]:
    """A sentence that was wrapped is made whole again: "no evidence of" must stay with what follows."""
    lines: list[str] = []
    last = ""
    for raw_line in unicodedata.normalize("NFKC", text).translate(_DASHES).replace("W.H.O.", "WHO").splitlines():
        line = " ".join(re.sub(r" ?\.{4,}", ":", raw_line).split())  # a row of dots leads from a name to its value
        bullet = _BULLET.match(line)
        line = line[bullet.end() :] if bullet else line
        if last and line and not bullet and _is_continuation(last, line, vocabulary):
            lines[-1] += line if re.search(r"\w-$", last) else f" {line}"
        elif re.search(r"\w", line):
            lines.append(line)
        last = line if re.search(r"\w", line) else ""
    return lines


def _is_continuation(last: str, line: str, vocabulary: Vocabulary) -> bool:
    if (
        last.endswith((".", ":"))
        or _classify_heading(last, vocabulary)
        or _classify_heading(line.split(":")[0], vocabulary)
    ):
        return False
    if last.endswith((",", "-", "/", "(")) or vocabulary.cues.runs_on.fullmatch(last.split()[-1]):
        return True
    if vocabulary.cues.carries_on.match(line) or re.match(r"[a-z]{2}|\(", line):
        return True
    return (
        len(last) >= MIN_WRAPPED_LINE_LENGTH
        and ":" not in line
        and (vocabulary.has_hedge(last) or not vocabulary.names_subject(last))
    )
