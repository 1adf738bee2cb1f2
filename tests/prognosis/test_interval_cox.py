import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import isotonic_regression

from gbm_cds.training.tabular.interval_cox import fit_interval_cox
from tests.support.requirements import require_shared_data


# Huang and Wellner (1995) for bcos, and icenReg's vignette for IR_diabetes.
@pytest.mark.parametrize(
    ("file", "group", "coefficient", "log_likelihood"),
    [("bcos.csv", "RadChem", 0.797, -133.034), ("IR_diabetes.csv", "male", -0.1402, -1964.96)],
)
def test_the_fit_gives_the_published_coefficient(file, group, coefficient, log_likelihood):
    after, by, groups = pd.read_csv(require_shared_data(f"tables/interval_censored/{file}")).T.to_numpy()
    fitted = fit_interval_cox((groups == group).astype(float)[:, None], after.astype(float), by.astype(float))
    assert fitted.coefficients.item() == pytest.approx(coefficient, abs=0.002)
    assert fitted.log_likelihood == pytest.approx(log_likelihood, abs=0.01)


def test_with_one_visit_each_and_no_terms_the_baseline_is_the_isotonic_regression():
    random = np.random.default_rng(0)
    visits = np.sort(random.uniform(1, 100, 150))
    happened = random.exponential(70, 150) <= visits
    fitted = fit_interval_cox(np.empty((150, 0)), np.where(happened, 0, visits), np.where(happened, visits, np.inf))
    fractions = [1 - np.exp(-fitted.compute_cumulative_hazard(day)) for day in visits]
    assert fractions == pytest.approx(isotonic_regression(happened.astype(float)), abs=0.002)
