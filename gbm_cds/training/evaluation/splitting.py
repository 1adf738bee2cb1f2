"""Selects the held-out patients of every trainer: by a table's `split` column, by hospital, by date, or at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from gbm_cds.spreadsheets.table import Spreadsheet
from gbm_cds.training.evaluation.intervals import RowIndices

# A single split holds out about one patient in this many.
SINGLE_SPLIT_DIVISOR = 4
# Beside one large hospital, the small ones can test a model but not train one.
MAX_TEST_FRACTION = 0.75


@dataclass(frozen=True)
class PatientSplit:
    patient_count: int
    tests: tuple[RowIndices, ...]  # each is predicted by a fit to all the other patients
    unseen: bool  # they are other hospitals' patients, or later ones
    description: str

    @property
    def tested(self) -> RowIndices:
        return np.concatenate(self.tests)

    @property
    def folds(self) -> list[tuple[RowIndices, RowIndices]]:
        """The training and the test indices of each fold."""
        return [(np.setdiff1d(np.arange(self.patient_count), test), test) for test in self.tests]


def parse_test_mask(table: Spreadsheet) -> NDArray[np.bool_]:
    """Return, for each row of `table`, whether its `split` column says test."""
    cells = table.get_column("split")
    if invalid_cells := [text for text in cells if text.lower() not in ("", "train", "test")]:
        raise table.create_column_error("split", dict.fromkeys(invalid_cells, "write train or test"))
    return np.array([text.lower() == "test" for text in cells], bool)


def split_patients(
    hospitals: Sequence[str],
    dates: Sequence[str],
    fold_count: int,
    seed: int,
    *,
    test_mask: NDArray[np.bool_] | None = None,
    labels: ArrayLike | None = None,
) -> PatientSplit:
    """Split by `test_mask`, else by hospital, else by date, else at random.

    `hospitals` and the ISO `dates` have one item for each patient, which is empty if it is unknown. With `labels`, the
    folds are stratified, and a method is skipped if a training set, or the pooled test sets, would lack a label.
    """
    sites, days, count = np.array(hospitals), np.array(dates), len(hospitals)
    strata = None if labels is None else np.unique(labels, return_inverse=True)[1]
    if test_mask is not None and test_mask.any():
        is_elsewhere = not set(sites[test_mask]) & set(sites[~test_mask])
        is_later = all(dates) and min(days[test_mask]) > max(days[~test_mask])
        origin = ", from other hospitals," if is_elsewhere else ", diagnosed later," if is_later else ""
        description = f"The rows marked test{origin} were scored once, and never trained on."
        return PatientSplit(count, (np.flatnonzero(test_mask),), is_elsewhere or is_later, description)
    candidates = []
    if all(hospitals) and (hospital_count := len(set(hospitals))) > 1:
        tests = _list_test_sets(count, fold_count, seed, strata, sites)
        description = f"Whole hospitals, of {hospital_count}, were held out {_describe_folds(tests)}."
        candidates.append(PatientSplit(count, tests, True, description))
    if all(dates):  # an undated patient may be of any time, so "later" can't be claimed beside one
        last_date = sorted(dates)[(SINGLE_SPLIT_DIVISOR - 1) * (count - 1) // SINGLE_SPLIT_DIVISOR]
        description = f"Patients diagnosed after {last_date} were held out."
        candidates.append(PatientSplit(count, (np.flatnonzero(days > last_date),), True, description))
    for split in candidates:
        if _has_every_label(split, np.zeros(count) if strata is None else strata):
            return split
    tests = _list_test_sets(count, fold_count, seed, strata)
    return PatientSplit(count, tests, False, f"Patients were held out at random, {_describe_folds(tests)}.")


def _list_test_sets(
    count: int, fold_count: int, seed: int, strata: RowIndices | None, groups: NDArray[np.str_] | None = None
) -> tuple[RowIndices, ...]:
    max_count = count if strata is None else np.bincount(strata).max()
    split_count = min(fold_count if fold_count > 1 else SINGLE_SPLIT_DIVISOR, max_count)
    if groups is None:
        splitter = (KFold if strata is None else StratifiedKFold)(split_count, shuffle=True, random_state=seed)
    elif strata is None:
        splitter = GroupKFold(min(split_count, len(set(groups))))
    else:
        splitter = StratifiedGroupKFold(min(split_count, len(set(groups))), shuffle=True, random_state=seed)
    tests = (test for _, test in splitter.split(np.zeros(count), strata, groups))
    return tuple(test for test in tests if 0 < len(test) <= MAX_TEST_FRACTION * count)[:fold_count]


def _has_every_label(split: PatientSplit, labels: NDArray[np.generic]) -> bool:
    return bool(split.tests) and all(
        set(labels[rows]) == set(labels) for rows in (split.tested, *(train for train, _ in split.folds))
    )


def _describe_folds(tests: Sequence[RowIndices]) -> str:
    return f"in {len(tests)} folds, which were pooled" if len(tests) > 1 else "once"
