"""Negation, hedging, history and experiencer, by the ConText algorithm (Harkema et al. 2009).

A trigger phrase modifies the concepts in its scope, which ends at a terminator or at the bracket that encloses it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar

ModifierKind = Literal["general", "relative", "hedged", "historical", "pending", "negated"]
REVIEW_REASONS: dict[ModifierKind, str] = {
    "general": "it is about the disease or the test, and not this patient",
    "relative": "it is about another person",
    "hedged": "it is hedged",
    "historical": "it is about an earlier result",
    "pending": "there is no result yet",
    "negated": "it is denied",
}
# After these a trigger is a predicate or an adjunct of what precedes it: "is likely", "in the prior specimen".
_BACKWARD_CONTEXT = re.compile(r"\b(?:is|are|was|were|be|been|(?:in|on|from)(?: the| an?)?)(?: \w+ly| most)? $", re.I)
_BRACKETS = re.compile(r"\([^()]*\)")


@dataclass(frozen=True)
class Modifier:
    kind: ModifierKind
    trigger: str
    trigger_start: int
    start: int  # this and `end` delimit the scope, in characters of the sentence
    end: int

    def covers(self, position: int) -> bool:
        return self.start <= position < self.end


def mask_pseudo_triggers(sentence: str, grammar: ReportGrammar) -> str:
    """Return sentence with phrases such as "not otherwise specified" blanked, and every position unchanged."""
    return grammar.rules.modifiers.pseudo.sub(lambda match: " " * len(match[0]), sentence)


def find_modifiers(sentence: str, grammar: ReportGrammar) -> list[Modifier]:
    """Return the modifiers of sentence, ordered by kind as in `ModifierKind`."""
    text = mask_pseudo_triggers(sentence, grammar)
    terminators = [*grammar.rules.modifiers.terminators.finditer(text), *re.finditer(r";(?! ?19)", text)]
    boundaries = [0, len(text), *(match.start() for match in terminators)]
    brackets = [match.span() for match in _BRACKETS.finditer(text)]
    modifiers = []
    for kind, trigger in _find_triggers(text, grammar):
        start = max(position for position in boundaries if position <= trigger.start())
        end = min(position for position in boundaries if position >= trigger.end())
        bracket = next((span for span in brackets if span[0] < trigger.start() < span[1] - 1), None)
        is_forward = kind in ("historical", "pending", "negated") or grammar.rules.modifiers.forward.fullmatch(
            trigger[0]
        )
        has_object = re.match(r"[ :]+\w", text[trigger.end() :])
        if is_forward and has_object and not _BACKWARD_CONTEXT.search(text[: trigger.start()][-40:]):
            start, end = trigger.start(), bracket[1] if bracket else end
        elif kind in ("pending", "negated"):
            start = max(start, *(text.rfind(mark, 0, trigger.start()) for mark in ",("))
            end = bracket[1] if bracket else end
        elif kind in ("general", "relative") or not re.search(
            r"\w", text[start + 1 : trigger.start()] + text[trigger.end() : end]
        ):
            start, end = 0, len(text)
        modifiers.append(Modifier(kind, trigger[0], trigger.start(), start, end))
    return modifiers


def _find_triggers(text: str, grammar: ReportGrammar) -> Iterator[tuple[ModifierKind, re.Match[str]]]:
    cues, added = grammar.vocabulary.cues, grammar.rules.modifiers
    patterns: dict[ModifierKind, tuple[re.Pattern[str], ...]] = {
        "general": (cues.general, added.general),
        "relative": (cues.relative,),
        "hedged": (cues.doubt, added.hedged),
        "historical": (cues.earlier, added.historical),
        "pending": (cues.unsettled,),
        "negated": (grammar.vocabulary.signs.deny, added.negated),
    }
    for kind, alternatives in patterns.items():
        yield from ((kind, match) for pattern in alternatives for match in pattern.finditer(text))
