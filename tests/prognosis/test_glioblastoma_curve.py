import math
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.prognosis.glioblastoma_curve import interpolate_median
from gbm_cds.prognosis.timeline import DAYS_PER_MONTH
from tests.prognosis.helpers import get_findings, train_and_promote

PATIENT = {"age": 62, "sex": "male", "diagnosis": "glioblastoma", "idh": "wildtype", "grade": 4}
DIAGNOSED = PATIENT | {"diagnosis_date": "2020-01-15", "diagnosis_basis": "pathology"}


def get_findings_on(facts, *day):
    return get_findings(facts, AssessmentTime(today=date(*day), alive_on=date(*day)))


def test_the_median_is_interpolated_and_is_nan_where_the_curve_stays_above_half():
    survival = np.array([[1, 1], [0.8, 0.9], [0.4, 0.6]])
    assert interpolate_median(np.array([0.0, 1, 3]), survival) == pytest.approx([2.5, np.nan], nan_ok=True)


def test_the_shipped_curve_passes_through_its_horizons_and_its_median():
    findings = get_findings(PATIENT)
    median = findings["median_survival"]
    curve = {round(12 * point.years): point.value for point in median.curve}
    assert all(earlier >= later for earlier, later in pairwise(curve.values()))
    assert [curve[6], curve[12], curve[24]] == [
        findings[name].value for name in ("survival_6_months", "survival_1_year", "survival_2_years")
    ]
    assert curve[math.floor(median.value)] >= 0.5 >= curve[math.ceil(median.value)]
    # Stupp et al. (2005) found medians of 12.1 and 14.6 months, without and with temozolomide.
    assert median.interval[0] < 12.1 < 14.6 < median.interval[1] and 11 < median.value < 16


def test_each_known_input_has_a_contribution_with_the_sign_of_its_effect():
    median = get_findings(PATIENT | {"age": 80, "mgmt": "methylated", "resection": "biopsy"})["median_survival"]
    signs = {name: np.sign(value) for name, value in median.contributions.items() if name != "sex"}
    assert signs == {"age": -1, "mgmt": 1, "resection": -1} and median.missing == ("karnofsky",)
    assert get_findings(PATIENT | {"mgmt": "indeterminate"}) == get_findings(PATIENT)


def test_the_curve_is_conditioned_on_the_time_survived():
    start, later = get_findings(PATIENT), get_findings_on(DIAGNOSED, 2021, 1, 20)
    expected = start["survival_2_years"].value / start["survival_1_year"].value
    assert later["survival_2_years"].value == pytest.approx(expected, abs=3e-4)
    assert later["median_survival"].interval[0] > 12 and "already lived" in later["survival_6_months"].abstained


def test_a_survivor_beyond_the_training_follow_up_gets_no_number():
    assert all(finding.abstained for finding in get_findings_on(DIAGNOSED, 2031, 1, 20).values())


def test_a_report_omits_the_other_diagnosis_findings():
    assert "survival_5_years" not in get_findings_on(DIAGNOSED, 2020, 2, 1)
    recurred = get_findings_on(DIAGNOSED | {"recurrence_date": "2020-09-01"}, 2020, 10, 1)
    assert "survival_5_years" not in recurred and "has recurred" in recurred["median_survival"].abstained
    astrocytoma = get_findings_on(DIAGNOSED | {"diagnosis": "astrocytoma", "idh": "mutant", "grade": 2}, 2020, 2, 1)
    assert not astrocytoma.keys() & {"median_survival", "long_survival_clinical"}


def test_training_recovers_the_median_of_simulated_exponential_survival(tmp_path):
    rng, count = np.random.default_rng(0), 900
    age, is_methylated = rng.integers(40, 80, count), rng.random(count) < 0.5
    median_months = 12 * np.exp(-0.03 * (age - 60)) * np.where(is_methylated, 2, 1)
    days = rng.exponential(median_months / math.log(2)) * DAYS_PER_MONTH
    table = pd.DataFrame(PATIENT | {"age": age, "mgmt": np.where(is_methylated, "methylated", "unmethylated")})
    table = table.assign(hospital=np.arange(count) % 3, survival_days=np.minimum(days, 1800).round(), dead=days < 1800)
    train_and_promote("survival_glioblastoma", table, tmp_path)
    for mgmt, expected_months in (("unmethylated", 12), ("methylated", 24)):
        median = get_findings(PATIENT | {"age": 60, "mgmt": mgmt}, site=tmp_path)["median_survival"]
        assert median.model.version == "site-1" and median.value == pytest.approx(expected_months, rel=0.15)
