"""Says how many of a table's rows were left out, and why."""

from collections import Counter
from collections.abc import Mapping


def format_left_out(counts_by_reason: Mapping[str, int], outcome: str) -> str:
    """Return the total followed by outcome, then a line for each reason. Empty if the total is 0."""
    counts = +Counter(counts_by_reason)
    lines = [f"  {count}: {reason}" for reason, count in counts.most_common()]
    return "\n".join([f"{counts.total()} {outcome}:", *lines]) if lines else ""
