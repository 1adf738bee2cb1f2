"""Method C's exclusions, on scans 100 days apart."""

import math
from datetime import date, timedelta

import pytest

from gbm_cds.training.tabular.velocities import estimate_velocity
from tests.prognosis.cohorts import compute_volume_ml


def create_scans(*diameters_mm, days=100):
    return [
        (date(2020, 1, 1) + timedelta(days * number), compute_volume_ml(mm)) for number, mm in enumerate(diameters_mm)
    ]


@pytest.mark.parametrize(
    ("diameters_mm", "surgeries", "therapies"),
    [
        ((30, 31, 32, 33), [], []),
        ((30, 31, 30, 31), ["2020-05"], []),
        ((30, 31, 28, 29), [], []),
        ((10, 11, 9.5, 10.5), [], []),
        ((30, 31, 40, 60), [], ["2020-05-01"]),
    ],
    ids=["steady", "across a surgery", "a fall of over 2 mm", "a fall of over a tenth", "after therapy"],
)
def test_only_undisturbed_growth_counts(diameters_mm, surgeries, therapies):
    assert estimate_velocity(create_scans(*diameters_mm), surgeries, therapies).mm_per_year == pytest.approx(3.6525)


def test_relative_growth_is_of_the_volume():
    assert estimate_velocity(create_scans(30, 30 * 2 ** (1 / 3)), [], []).percent_per_day == pytest.approx(math.log(2))


def test_a_patient_seen_for_under_30_days_has_no_velocity():
    assert estimate_velocity(create_scans(30, 31, days=29), [], []) is None
    assert estimate_velocity(create_scans(30, 31, days=30), [], [])
