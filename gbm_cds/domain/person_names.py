"""DICOM person names, for display and for search."""

import re
import unicodedata

# Letters that Unicode does not decompose, and punctuation that people omit when they type a name.
_SEARCH_SPELLINGS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"} | dict.fromkeys("'’ʼ`.")
)


def format_person_name(name: str) -> str:
    """Format `name`, which is family^given^middle in each of up to three scripts."""
    groups = (group.partition("^") for group in name.split("="))
    written = (f"{family}, {' '.join(rest.replace('^', ' ').split())}".strip(", ") for family, _, rest in groups)
    return " / ".join(filter(None, written)) or "No name"


def normalise_name(name: str) -> str:
    """Return the words of `name` without case, accents or punctuation. A change here needs a store migration."""
    decomposed = unicodedata.normalize("NFKD", name.casefold())
    letters = "".join(character for character in decomposed if not unicodedata.combining(character))
    return " ".join(re.split(r"[\^,\s\0-]+", letters.translate(_SEARCH_SPELLINGS))).strip()


def is_same_name(first: str, second: str) -> bool:
    """Return whether two person names may be one person's. A missing part, an initial or an accent is no difference."""
    pairs = zip(*(name.partition("=")[0].split("^")[:2] for name in (first, second)), strict=False)
    spellings = (sorted(normalise_name(part).replace(" ", "") for part in pair) for pair in pairs)
    return all(longer.startswith(shorter) for shorter, longer in spellings)
