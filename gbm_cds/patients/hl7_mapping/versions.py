"""The current observations of each document, after its corrections and withdrawals (OBX-11, table 0085)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from gbm_cds.patients.hl7_mapping.documents import ClinicalDocument
from gbm_cds.patients.hl7_mapping.observations import VARIANT_PARTS, Observation
from gbm_cds.patients.text_extraction.vocabulary import Vocabulary

STATUSES = {"": "final", "F": "final", "C": "corrected", "A": "corrected", "B": "final", "P": "preliminary"}
STATUSES |= dict.fromkeys("RS", "preliminary")
WITHDRAWN = ("D", "W", "X")


@dataclass(frozen=True)
class CurrentObservation:
    observation: Observation
    document: ClinicalDocument  # the version that brought it


def resolve_versions(
    documents: Iterable[ClinicalDocument], vocabulary: Vocabulary
) -> Iterator[list[CurrentObservation]]:
    """For each document, its observations as they now are. Versions that can't be told apart in time all stand."""
    ordered = sorted(documents, key=lambda item: (item.key, item.version, repr(item)))
    replaced = {document.replaces for document in ordered}
    for key, versions in groupby(ordered, lambda item: item.key):
        state: dict[str, list[CurrentObservation]] = {}
        for document in versions:
            if document.cancelled or key in replaced:
                state = {}
                continue
            for code in dict.fromkeys(item.code for item in document.observations):
                new = [CurrentObservation(item, document) for item in document.observations if item.code == code]
                state[code] = _update_by_sub_id(state.get(code, []), new, vocabulary)
            if document.is_authenticated:
                state = {code: _finalise_observations(observations) for code, observations in state.items()}
        if current := [item for observations in state.values() for item in observations]:
            yield current


def _finalise_observations(observations: list[CurrentObservation]) -> list[CurrentObservation]:
    return [
        replace(item, observation=replace(item.observation, status="F")) if _is_preliminary(item) else item
        for item in observations
    ]


def _is_preliminary(item: CurrentObservation) -> bool:
    return STATUSES.get(item.observation.status) == "preliminary"


def _list_sub_ids(observations: Iterable[CurrentObservation]) -> list[str]:
    return list(dict.fromkeys(sub_id for item in observations for sub_id, _ in item.observation.lines))


def _update_by_sub_id(
    old: list[CurrentObservation], new: list[CurrentObservation], vocabulary: Vocabulary
) -> list[CurrentObservation]:
    """Match `new` to `old`, which have one OBX-3, by OBX-4. A narrative sent again from line 1 replaces all of it."""
    old_ids, new_ids = _list_sub_ids(old), _list_sub_ids(new)
    if (
        not (old_ids and new_ids and all((*old_ids, *new_ids)))
        or (new[0].observation.is_narrative and new_ids[0] in ("1", "1.1"))
        or _is_addendum(new[0], vocabulary)
    ):
        return _apply_update(old, new, vocabulary)
    for sub_id in (sub_id for sub_id in new_ids if sub_id in old_ids):
        updates = [_select_lines(item, {sub_id}) for item in new if sub_id in _list_sub_ids([item])]
        old = _update_sub_id(old, sub_id, updates, vocabulary)
    additions = (_select_lines(item, set(new_ids) - set(old_ids)) for item in new)
    return [*old, *(item for item in additions if item.observation.lines and item.observation.status in STATUSES)]


def _update_sub_id(
    old: list[CurrentObservation], sub_id: str, updates: list[CurrentObservation], vocabulary: Vocabulary
) -> list[CurrentObservation]:
    """The result takes the position of the lines that it replaces, since a heading above them still applies."""
    matching = [item for item in old if sub_id in _list_sub_ids([item])]
    previous = [_select_lines(item, {sub_id}) for item in matching]
    first = updates[0].observation
    if first.text.label in VARIANT_PARTS:  # a verdict that is corrected without its gene
        text = replace(previous[0].observation.text, body=first.text.body)
        updates = [replace(updates[0], observation=replace(first, text=text)), *updates[1:]]
    current = _apply_update(previous, updates, vocabulary)
    result = []
    for item in old:
        lines = item.observation.lines
        if item not in matching:
            result.append(item)
        elif _list_sub_ids([item]) == [sub_id]:
            result, current = [*result, *current], []
        else:
            index = [line_id for line_id, _ in lines].index(sub_id)
            inserted, current = current[0].observation.lines if current else (), current[1:]
            following = (line for line in lines[index:] if line[0] != sub_id)
            result += [_replace_lines(item, (*lines[:index], *inserted, *following)), *current]
            current = []
    return result


def _select_lines(item: CurrentObservation, sub_ids: set[str]) -> CurrentObservation:
    return _replace_lines(item, tuple(line for line in item.observation.lines if line[0] in sub_ids))


def _replace_lines(item: CurrentObservation, lines: tuple[tuple[str, str], ...]) -> CurrentObservation:
    text = replace(item.observation.text, body="\n".join(body for _, body in lines))
    return replace(item, observation=replace(item.observation, text=text, lines=lines))


def _apply_update(
    old: list[CurrentObservation], new: list[CurrentObservation], vocabulary: Vocabulary
) -> list[CurrentObservation]:
    status = new[0].observation.status
    values = [item for item in new if item.observation.status in STATUSES]
    if status == "U":
        return _finalise_observations(old)
    if not values:
        return [] if status in WITHDRAWN else old
    if old and old[-1].document.version == new[0].document.version:
        return old + values
    if STATUSES.get(status) == "preliminary" and any(
        STATUSES[item.observation.status] != "preliminary" for item in old
    ):
        return old
    if _is_addendum(new[0], vocabulary):
        return [
            item for item in old if STATUSES.get(status) != "corrected" or not _is_addendum(item, vocabulary)
        ] + values
    return values


def _is_addendum(current: CurrentObservation, vocabulary: Vocabulary) -> bool:
    text = current.observation.text
    return current.observation.status == "B" or any(
        vocabulary.context.addendum.match(content.strip()) for content in (text.label, text.body)
    )
