"""Tokenise a sentence with the vocabulary."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from gbm_cds.patients.text_extraction.vocabulary import Vocabulary

_GRAMMAR = [
    ("join", "or", re.compile(r"(?:and/or|or|nor)\b", re.IGNORECASE)),
    ("join", "and", re.compile(r"(?:and|as well as)\b|&", re.IGNORECASE)),
    ("join", ",", re.compile(r"[,;()\[\]]|(?<=\s)-+(?=\s)|(?:but|while|whereas)\b", re.IGNORECASE)),
    ("with", "", re.compile(r"with(?:out)?\b", re.IGNORECASE)),
    ("colon", "", re.compile(r"[:=]")),
    ("number", "", re.compile(r"(?!20[012]\d\b)(?:[<>≤≥]=? ?)?\d+(?:[.,]\d+)?(?: ?%|\b)")),
    ("plain", "", re.compile(r"""(?<=\w)-(?=\w)|[."'*_]+""")),
]
NAMES = ("marker", "ki67", "other_subjects")
NEGATIONS = ("deny", "negative")
ADJECTIVES = ("altered", "normal")
VERDICTS = (*NEGATIONS, *ADJECTIVES, "affirm", "positive", "found", "unsure", "unsettled")
_WORD = re.compile(r"\w+|\S")


@dataclass(frozen=True)
class Token:
    text: str
    meanings: frozenset[tuple[str, str]]  # kind and name; none for an unknown word
    start: int = 0  # in characters of its sentence

    def get_name(self, *kinds: str) -> str | None:
        return min((name for kind, name in self.meanings if kind in kinds), default=None)

    def has_kind(self, *kinds: str) -> bool:
        return self.get_name(*kinds) is not None


def tokenise_sentence(sentence: str, vocabulary: Vocabulary) -> list[Token]:
    return split_tokens(sentence, vocabulary.lexicon)


def split_tokens(sentence: str, entries: Iterable[tuple[str, str, re.Pattern[str]]]) -> list[Token]:
    """At each position the longest phrase of entries (kind, name, pattern) wins, with every meaning that it has."""
    lexicon = (*entries, *_GRAMMAR)
    tokens = []
    position = 0
    while word := _WORD.search(sentence, position):
        start = word.start()
        ends = {
            (kind, name, match.end()) for kind, name, pattern in lexicon if (match := pattern.match(sentence, start))
        }
        position = max((end for _, _, end in ends if end > start), default=word.end())
        meanings = frozenset((kind, name) for kind, name, end in ends if end == position)
        tokens.append(Token(sentence[start:position], meanings, start))
    return tokens


def filter_tokens(tokens: Iterable[Token], *kinds: str) -> list[Token]:
    return [token for token in tokens if token.has_kind(*kinds)]
