"""One line of the benchmark table: our time beside another's, measured in the same run."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class BenchmarkRow:
    work: str
    seconds: float
    baseline: str
    baseline_seconds: float
    target: float | None = None  # the minimum ratio of baseline_seconds to seconds
    note: str = ""


def print_table(rows: Iterable[BenchmarkRow]) -> None:
    print("| Work | Ours | Against | Theirs | Ratio | Target | |\n|---|---|---|---|---|---|---|", flush=True)
    for row in rows:
        ratio = row.baseline_seconds / row.seconds
        target = f"{row.target:.3g}x{', missed' * (ratio < row.target)}" if row.target else ""
        cells = (
            row.work,
            f"{row.seconds:.3g} s",
            row.baseline,
            f"{row.baseline_seconds:.3g} s",
            f"{ratio:.2f}x",
            target,
        )
        print("|", " | ".join((*cells, row.note)), "|", flush=True)
