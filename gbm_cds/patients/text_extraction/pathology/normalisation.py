"""Repair of the spacing and spelling errors that OCR, PDF extraction and typing leave in a report."""

import re
import unicodedata
from difflib import get_close_matches
from functools import lru_cache

MIN_SPELLING_SIMILARITY = 0.86
MIN_HEADING_SIMILARITY = 0.8
_TRANSLATIONS = {**dict.fromkeys(map(ord, "‐‑‒–—−"), "-"), 0xAD: "", ord("İ"): "I"}
_LONG_WORD = re.compile(r"\b[A-Za-z][A-Za-z01]{8,19}\b")
_SPACED_CAPITALS = re.compile(r"\b(?:[A-Z] ){4,}[A-Z]\b")
_LINE_REPAIRS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"W\.H\.O\.?|\bW ?H ?O\b", "WHO"),
        (r"(?i)\b(g) ?(r) ?(a) ?(d) ?(e)(?=[ 1-4I])", r"\1\2\3\4\5"),
        (r"(?i)(?<=diagnosis)(?=\d)|\b(grade|anaplastic|diffuse|malignant)(?=(?:astrocyt|oligo|glio)\w*oma)", r"\1 "),
        (r"\b(IV|III?)°? (?i:grade)\b(?! ?:? ?[\dI])", r"grade \1"),
        (r"(?<=oma),? G ?([2-4]|IV|III?)\b(?![-.]\d)", r", grade \1"),
        (r" ?\.{4,}", ":"),  # dot leaders between a test's name and its value
        (r" ([,;:)])", r"\1"),
        (r"\( (?!\))", "("),
        (r"(?<=[A-Za-z)]{2}) ?\.(?=(?:[A-Z][a-z]*|IDH[12]?|MGMT) )", ". "),
        (r"(?<=[a-z]{4})(?=[A-Z](?:[A-Z]|[a-z]{2}))", " "),  # two columns that were run together
        (r"(?<=I[IV])(?=WHO)|(?<=R132H)(?=[a-hj-z][a-z]{2})", " "),
        (r"(?<=[A-Z]) _ (?=[A-Z])", " - "),
        # OCR confuses 1, I and l, and splits a digit from its letter.
        (r"\b(?:[Il] ?|1 )p(?=\b|36|[1lI]{1,2} ?9)", "1p"),
        (r"\b1p[l1I!](?=1 ?9q)", "1p/"),
        (r"(?<![\dA-Zac-oq-z])[1lI] ?9(?: ?q|g(?=13))", "19q"),
        (r"\b1p, ?19q", "1p/19q"),
        (r"^((?:1p|19q)[\d.]*): (?i:loss)$", r"\1: deleted"),
        (r"^(Chromosome (?:1p|19q)) loss\.$", r"\1: deleted."),
        (r"\bIDH[ -]{0,2}[1Il]\b", "IDH1"),
        (r"\bR[1Il] ?32(?=[HCGLS]\b)", "R132"),
        (r"\b(IDH1(?: R132H)?) ?\(\+\)", r"\1 positive"),
        (r"\b(MIB|Mib)[ -]{0,3}[1Il]\b", "MIB-1"),
        (r"\bK[iIl][ -]{0,3}67", "Ki-67"),
        (r"(?i)\b(co|non|un|IDH[12]?|wild|low|high|well)(?: -|- )(?=del|meth|mut|wild|type|R1|grade|diff)", r"\1-"),
        (r"(?<=\w)(?: -(?=[A-Za-z])|- (?!\d))", " - "),
    )
]
_RUN_IN_HEADING = re.compile(r"(?<=[a-z]{2}\.) (?=(?:Final |Addendum )?Diagnosis [A-Z])")
_GRADE_NUMERAL = re.compile(
    r"(?i:(grade|WHO))[ :]{0,3}(I I I|[1Il]V|111?|[Il][1Ili]{1,2}|[1-4](?=[A-Z]{3}))(?![\da-z]|[ILV])"
)


def normalise_lines(text: str) -> list[str]:
    """Return the lines of text, each with single spaces and with the names of markers in their usual form."""
    lines = []
    for raw_line in unicodedata.normalize("NFKC", text).translate(_TRANSLATIONS).splitlines():
        line = " ".join(_SPACED_CAPITALS.sub(lambda match: match[0].replace(" ", ""), raw_line).split())
        for pattern, replacement in _LINE_REPAIRS:
            line = pattern.sub(replacement, line)
        lines += _RUN_IN_HEADING.split(line)
    return lines


def repair_spelling(text: str, terms: tuple[str, ...]) -> str:
    """Return text with split or misspelt occurrences of terms, and grades such as "11I", corrected."""
    text = _compile_split_terms(terms).sub(lambda match: re.sub(r"\W", "", match[0]), text)
    text = _LONG_WORD.sub(lambda match: _correct_word(match[0], terms, MIN_SPELLING_SIMILARITY), text)
    text = re.sub(r"\bip\b", "1p", text) if "19q" in text else text
    return _GRADE_NUMERAL.sub(_format_grade, text)


def repair_heading(text: str, terms: tuple[str, ...]) -> str:
    """Return text, a possible heading, with each word that resembles one of terms replaced by that term."""
    text = _compile_split_terms(terms).sub(lambda match: re.sub(r"\W", "", match[0]), text)
    return re.sub(r"\S{7,}", lambda match: _correct_word(match[0].rstrip(","), terms, MIN_HEADING_SIMILARITY), text)


def _format_grade(match: re.Match[str]) -> str:
    numeral = re.sub("[1li]", "I", match[2].replace(" ", ""))
    return f"{match[1]} {numeral} " if match.string[match.end() :][:1].isalpha() else f"{match[1]} {numeral}"


@lru_cache(maxsize=4)
def _compile_split_terms(terms: tuple[str, ...]) -> re.Pattern[str]:
    """Match any of terms with stray separators inside it. A plural would swallow the "s" of the next word."""
    singular_terms = sorted(
        (term for term in terms if not (term.endswith("s") and term[:-1] in terms)), key=len, reverse=True
    )
    alternatives = "|".join("[ .'-]{0,3}".join(map(re.escape, term)) for term in singular_terms)
    return re.compile(rf"\b(?:{alternatives or '(?!)'})\b", re.IGNORECASE)


@lru_cache(maxsize=4096)
def _correct_word(word: str, terms: tuple[str, ...], min_similarity: float) -> str:
    matches = get_close_matches(word.lower(), terms, 1, min_similarity)
    return matches[0] if matches and matches[0] != word.lower() else word
