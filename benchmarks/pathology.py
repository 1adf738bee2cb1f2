"""Whether the CPU time to read a pathology report is proportional to its length."""

import time
from collections.abc import Iterator

from benchmarks.pathology_accuracy import extract_values, read_reports
from benchmarks.table import BenchmarkRow, print_table

SHORT_LENGTH = 4_000
LONG_LENGTH = 400_000


def rows() -> Iterator[BenchmarkRow]:
    text = "\n".join(read_reports().values())[:LONG_LENGTH]
    extract_values(text[-SHORT_LENGTH // 2 :])  # compiles the patterns
    pieces = [text[start : start + SHORT_LENGTH] for start in range(0, LONG_LENGTH, SHORT_LENGTH)]
    baseline_seconds = sum(map(_measure_cpu_seconds, pieces))
    yield BenchmarkRow(
        f"Read a pathology report of {LONG_LENGTH:,} characters",
        _measure_cpu_seconds(text),
        f"the same text as {len(pieces)} reports",
        baseline_seconds,
        0.8,
        "CPU time; a ratio of 1 is proportional",
    )


def _measure_cpu_seconds(text: str) -> float:
    start = time.process_time()
    extract_values(text)
    return time.process_time() - start


if __name__ == "__main__":
    print_table(rows())
