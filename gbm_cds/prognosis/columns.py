"""Many patients' predictions as the columns of a table."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gbm_cds.prognosis.predictions import DIGITS, Floats, GroupPredictions

SUFFIXES = ("", "_low", "_high", "_note")
Cells = NDArray[np.object_]


def build_prediction_columns(all_predictions: Iterable[GroupPredictions], row_count: int) -> dict[str, list[str]]:
    """For each finding: its value, its 95% bounds, and a note with its basis or the reason for abstaining."""
    columns: dict[str, Cells] = defaultdict(lambda: np.full(row_count, "", object))
    previous_predictions, basis = None, np.empty(0, object)
    for predictions in all_predictions:
        *numbers, notes = (columns[predictions.target.name + suffix] for suffix in SUFFIXES)
        indices = np.array(predictions.group.rows, int)
        if predictions.estimates is None:
            notes[indices] = f"Not given. {predictions.abstained}"
            continue
        # The horizons of one curve come in a row, and have one basis.
        if not (
            previous_predictions
            and previous_predictions.group is predictions.group
            and previous_predictions.model == predictions.model
        ):
            previous_predictions, basis = predictions, _format_basis_notes(predictions)
        notes[indices] = basis
        for column, values in zip(numbers, predictions.estimates.T, strict=True):
            column[indices] = _format_values(values)
    return {name: column.tolist() for name, column in columns.items()}


def _format_values(values: Floats) -> Cells:
    distinct, repeats = np.unique(values.round(DIGITS), return_inverse=True)
    return np.asarray(np.array([f"{value:.{DIGITS}f}" for value in distinct.tolist()], object)[repeats], object)


def _format_basis_notes(predictions: GroupPredictions) -> Cells:
    model = predictions.model
    assert model
    label = f"Model {model.version}" + ("." if model.in_service else f", in shadow ({model.performance}).")

    @cache
    def format_note(missing: tuple[str, ...]) -> str:
        return " ".join([label, *predictions.group.notes, *([f"Without {', '.join(missing)}."] if missing else [])])

    return np.array(
        [format_note(predictions.get_missing_inputs(facts)) for facts in predictions.group.patients], object
    )
