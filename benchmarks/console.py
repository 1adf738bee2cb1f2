"""The worklist's pages with 100,000 studies stored, against the same pages with 100."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.table import BenchmarkRow, print_table
from tests.web.console_site import ConsoleSite
from tests.web.study_rows import add_simulated_studies

SMALL_STUDY_COUNT, LARGE_STUDY_COUNT, REPEATS = 100, 100_000, 21
TARGET_RATIO = 0.67  # at most half as long again


def rows() -> Iterator[BenchmarkRow]:
    with ExitStack() as parts:
        directory = Path(parts.enter_context(tempfile.TemporaryDirectory()))
        consoles = {
            count: parts.enter_context(ConsoleSite(directory / str(count)).serve_console())
            for count in (SMALL_STUDY_COUNT, LARGE_STUDY_COUNT)
        }
        paths = {count: _populate_store(console, count) for count, console in consoles.items()}
        for work in paths[SMALL_STUDY_COUNT]:
            seconds: dict[int, list[float]] = {SMALL_STUDY_COUNT: [], LARGE_STUDY_COUNT: []}
            listed = {}
            for _ in range(REPEATS):
                for count, console in consoles.items():
                    started = time.process_time()
                    response = console.get(paths[count][work])
                    seconds[count].append(time.process_time() - started)
                    response.raise_for_status()
                    listed[count] = response.text.count('href="/studies/')
            few, many = (statistics.median(seconds[count]) for count in (SMALL_STUDY_COUNT, LARGE_STUDY_COUNT))
            note = f"CPU time; {listed[LARGE_STUDY_COUNT]} rows against {listed[SMALL_STUDY_COUNT]}"
            yield BenchmarkRow(
                f"Worklist of {LARGE_STUDY_COUNT:,}: {work}",
                many,
                f"{SMALL_STUDY_COUNT} studies",
                few,
                TARGET_RATIO,
                note,
            )


def _populate_store(console: ConsoleSite, count: int) -> dict[str, str]:
    """Add `count` studies to the store, and return the URL path of each page to time."""
    middle = add_simulated_studies(console.store.database, range(count))[count // 2]
    return {
        "first page": "/",
        "a page halfway down": f"/?after={middle['images_changed_at']!r}_{middle['uid']}",
        "reported studies": "/?view=reported",
        "held or failed studies": "/?view=attention",
        "search for one ID": f"/?search={middle['patient_id']}",
        "search that matches all": "/?search=sim",
    }


if __name__ == "__main__":
    print_table(rows())
