"""Callback types for progress reporting and distributed execution."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol


class ProgressTracker(Protocol):
    def __call__[Item](self, items: Sequence[Item], description: str, /) -> Iterable[Item]: ...


def track_silently[Item](items: Sequence[Item], description: str, /) -> Iterable[Item]:
    return items


# Like `map`, whose order it keeps. Its function and items may be sent to another machine.
MapFunction = Callable[..., Iterator[Any]]
