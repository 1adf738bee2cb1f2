"""Progress bars, on a terminal only."""

from collections.abc import Iterable, Sequence


def track_progress[Item](items: Sequence[Item], description: str, /) -> Iterable[Item]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(items, description, console=console, transient=True, disable=not console.is_terminal)
