"""Identify the sequence of each NIfTI file from its name."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from pathlib import Path

from gbm_cds.domain.errors import InvalidInputError

# Maps a free-text series description to a sequence name.
type DescriptionClassifier = Callable[[str], str | None]

# The last word of a name, as BraTS and BIDS spell it too.
SPELLINGS = {
    **dict.fromkeys(("t1", "t1n", "t1w"), "t1"),
    **dict.fromkeys(("t1c", "t1ce", "t1gd", "ct1"), "t1c"),
    **dict.fromkeys(("t2", "t2w"), "t2"),
    **dict.fromkeys(("flair", "t2f", "t2flair"), "flair"),
    "seg": "seg",
}
BIDS_ENTITY = re.compile(r"(?:^|_)(sub|ses|acq|ce|rec|run|echo|part|space|desc)-([^_]+)(?=_)")
NO_CONTRAST_LABEL = re.compile(r"(no(ne|n)?|false|pre|native|without|wo|un|0)(gad\w*|gd|contrast|enhanced)?")
DERIVATIVE_WORDS = {"mask", "brainmask", "label", "labels", "roi", "segmentation", "dseg", "probseg", "seg", "ph"}


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def classify_nifti_files(
    files: Sequence[Path], classify_description: DescriptionClassifier = lambda _: None
) -> dict[str, Path]:
    """Return the file of each sequence, and of "seg".

    A name that ends in one of `SPELLINGS` is preferred to one that only `classify_description` recognises.
    """
    stems = {path: path.name.lower().rpartition(".nii")[0] for path in sorted(filter(is_nifti, files))}
    prefix_length = _count_shared_words([_split_words(stem) for stem in stems.values()])
    ranked: dict[str, list[tuple[tuple[bool, int], Path]]] = {}
    for path, stem in stems.items():
        entities = dict(BIDS_ENTITY.findall(stem))
        words = _split_words(stem)
        if "sub" in entities:
            name = _classify_bids_name(entities, words[-1], classify_description)
        else:
            name = _classify_words(words[prefix_length:], classify_description)
        if name:
            run = int(entities["run"]) if entities.get("run", "").isdecimal() else 0
            ranked.setdefault(name, []).append(((words[-1] in SPELLINGS, run), path))
    if len({tuple(re.findall(r"(?:sub|ses)-[^_]+", stem)) for stem in stems.values()} - {()}) > 1:
        raise InvalidInputError(f"{next(iter(stems)).parent} holds several BIDS sessions; give one study at a time.")
    return {name: _select_best_file(name, entries) for name, entries in ranked.items()}


def _select_best_file(name: str, entries: Sequence[tuple[tuple[bool, int], Path]]) -> Path:
    best, *tied = (path for rank, path in entries if rank == max(entries)[0])
    if tied:
        raise InvalidInputError(f"{best} and {tied[0]} are both a {name}; give one study at a time.")
    return best


def _split_words(stem: str) -> list[str]:
    return re.split(r"[-_ .]+", stem)


def _count_shared_words(names: Sequence[list[str]]) -> int:
    """Count the leading words that name the case, such as "p7_post": those that all `names` share."""
    columns = list(takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False)))
    if len(names) < 2:
        return 0
    while columns and columns[-1][0] in SPELLINGS:
        columns.pop()
    return min(len(columns), *(len(name) - 1 for name in names))


def _classify_words(words: Sequence[str], classify_description: DescriptionClassifier) -> str | None:
    name = SPELLINGS.get(words[-1])
    if name == "flair" and len(words) > 1 and SPELLINGS.get(words[-2]) in ("t1", "t1c"):
        name = SPELLINGS[words[-2]]  # a T1 FLAIR is T1-weighted
    if name == "t1" and classify_description(" ".join(words)) == "t1c":
        return "t1c"
    if name or DERIVATIVE_WORDS.intersection(words):
        return name
    return classify_description(" ".join(SPELLINGS.get(word, word) for word in words))


def _classify_bids_name(
    entities: dict[str, str], suffix: str, classify_description: DescriptionClassifier
) -> str | None:
    name, acquisition = SPELLINGS.get(suffix), entities.get("acq", "")
    if entities.get("part", "mag") != "mag":
        return None
    if name == "flair" and acquisition.startswith("t1"):
        name = "t1"
    if name == "t1" and "ce" in entities:
        return "t1" if NO_CONTRAST_LABEL.fullmatch(entities["ce"]) else "t1c"
    return "t1c" if name == "t1" and classify_description(f"t1 {acquisition}") == "t1c" else name
