"""The section that counts excluded patients by reason."""

from collections.abc import Mapping

from gbm_cds.training.evaluation.page import PageSection


def build_exclusions_section(counts: Mapping[str, Mapping[str, int]]) -> PageSection:
    """`counts` has a column for each title, of patients by reason."""
    reasons = dict.fromkeys(reason for column in counts.values() for reason, count in column.items() if count)
    if not reasons:
        return PageSection("Left out", "Nobody was left out.")
    rows = [(reason, *(column.get(reason, 0) for column in counts.values())) for reason in reasons]
    return PageSection(
        "Left out", "Each patient is counted under the first reason that applies.", [("Why", *counts), *rows]
    )
