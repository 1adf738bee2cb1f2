"""The one splitter behind every trainer."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gbm_cds.training.evaluation.splitting import split_patients

PATIENTS = st.lists(
    st.tuples(st.sampled_from(["", *"ABCD"]), st.sampled_from(["", "2019-01-01", "2020-06-01", "2021-03-01"])),
    min_size=8,
    max_size=40,
)


@given(PATIENTS, st.booleans(), st.booleans(), st.integers(1, 5), st.booleans())
def test_folds_are_disjoint_and_unseen_means_other_hospitals_or_later_dates(
    patients, has_hospitals, has_dates, fold_count, stratified
):
    hospitals = np.array([hospital or "A" * has_hospitals for hospital, _ in patients])
    dates = np.array([day or "2018-01-01" * has_dates for _, day in patients])
    labels = np.arange(len(patients)) % 2 if stratified else None
    split = split_patients(hospitals.tolist(), dates.tolist(), fold_count, 0, labels=labels)
    assert 1 <= len(split.tests) <= fold_count and len(set(split.tested)) == len(split.tested)
    for train, test in split.folds:
        assert len(train) and len(test) and sorted([*train, *test]) == list(range(len(patients)))
        is_elsewhere = all(hospitals) and set(hospitals[train]).isdisjoint(hospitals[test])
        is_later = all(dates) and max(dates[train]) < min(dates[test])
        assert is_elsewhere or is_later or not split.unseen


def test_rows_marked_test_are_unseen_only_if_they_are_from_elsewhere_or_later():
    hospitals, dates = [*"AABB"], ["2019-01-01", "2021-01-01", "2020-01-01", "2022-01-01"]
    splits = [
        split_patients(hospitals, dates, 5, 0, test_mask=np.array(mask, bool))
        for mask in ([0, 0, 1, 1], [0, 1, 0, 1], [1, 0, 0, 1])
    ]
    assert [split.unseen for split in splits] == [True, True, False]
    assert splits[2].tested.tolist() == [0, 3]


def test_hospitals_that_each_have_one_label_are_not_held_out():
    split = split_patients([*"AAAABBBB"], [""] * 8, 2, 0, labels=[0, 0, 0, 0, 1, 1, 1, 1])
    assert not split.unseen and sorted(split.tested) == list(range(8))
