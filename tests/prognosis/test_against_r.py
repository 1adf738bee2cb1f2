"""The reduction chain and the Cox fits beside caret, glmnet, MASS and survival, on real radiomic features."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gbm_cds.training.evaluation.concordance import ComparablePairs
from gbm_cds.training.tabular.cohort import read_survival_cohort
from gbm_cds.training.tabular.cox_fit import fit_cox, fit_with_lifelines
from gbm_cds.training.tabular.cox_lasso import PartialLikelihood, compute_held_out_deviance, fit_lasso_path
from gbm_cds.training.tabular.feature_selection import build_design, build_stepwise_design, drop_correlated_features
from tests.support.requirements import require_program, require_shared_data

PENALTIES = np.geomspace(0.2, 0.01, 8)


@pytest.fixture(scope="module")
def r_directory(tmp_path_factory):
    rscript = require_program(
        "Rscript", "r-base-core, with r-cran-caret, r-cran-glmnet, r-cran-mass and r-cran-survival"
    )
    source = pd.read_csv(require_shared_data("tables/ucsf_pdgm/UCSF-PDGM-metadata_v2.csv"), index_col="ID")
    features = pd.read_csv(require_shared_data("tables/ucsf_pdgm_pyradiomics_t1c/radiomic_features_T1gad_bias.csv.gz"))
    table = pd.DataFrame(
        {
            "age": source["Age at MRI"],
            "sex": source["Sex"],
            "grade": "G" + source["WHO CNS Grade"].astype(str),
            "idh": source["IDH"].where(source["IDH"] == "wildtype", "mutant"),
            "resection": source["EOR"].replace({"GTR": "gross_total", "STR": "subtotal"}),
            "survival_days": source["OS"],
            "dead": source["1-dead 0-alive"],
            "fold": np.arange(len(source)) % 4 + 1,
        }
    ).join(features.set_index("ID").filter(regex="^original_").rename(columns=lambda n: f"t1c_{n.lower()}"))
    directory = tmp_path_factory.mktemp("r")
    table.dropna().to_csv(directory / "patients.csv", index=False)
    pd.DataFrame({"penalty": PENALTIES}).to_csv(directory / "penalties.csv", index=False)
    result = subprocess.run(
        [rscript, Path(__file__).with_name("reference.R"), directory], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return directory


@pytest.fixture(scope="module")
def cohort(r_directory):
    return read_survival_cohort(r_directory / "patients.csv")


@pytest.fixture
def read_r_output(r_directory):
    return lambda name: pd.read_csv(r_directory / f"{name}.csv")


@pytest.fixture
def scores(cohort, read_r_output):
    return build_design(tuple(read_r_output("uncorrelated")["name"]), cohort.patients).build_matrix(cohort.patients)


def test_the_correlation_filter_selects_what_caret_selects(cohort, read_r_output):
    features = tuple(name for name in cohort.table.names if "_original_" in name)
    assert len(features) == 100 and len(cohort) > 490
    assert drop_correlated_features(features, cohort.patients) == tuple(read_r_output("uncorrelated")["name"])


def test_the_lasso_path_is_glmnets(cohort, scores, read_r_output):
    expected = read_r_output("path")
    expected *= [np.std([facts[name] for facts in cohort.patients]) for name in expected]
    path = np.array(
        [*fit_lasso_path(scores, PartialLikelihood(cohort.get_numeric_column("survival_days"), cohort.dead), PENALTIES)]
    )
    assert np.count_nonzero(path[-1]) > 5
    assert ((path != 0) == (expected != 0)).all(axis=None)
    assert path == pytest.approx(expected.to_numpy(), abs=3e-4)


def test_cross_validation_prefers_the_penalties_that_glmnet_prefers(cohort, scores, read_r_output):
    training_masks = [cohort.get_numeric_column("fold") != fold for fold in (1, 2, 3, 4)]
    deviance = compute_held_out_deviance(
        scores, cohort.get_numeric_column("survival_days"), cohort.dead, PENALTIES, training_masks
    )
    expected = read_r_output("deviance")["deviance"].to_numpy()
    assert deviance.argmin() == expected.argmin()
    assert np.corrcoef(deviance, expected)[0, 1] > 0.9999  # glmnet's has another origin and unit


def test_stepwise_aic_ends_where_mass_ends(cohort, read_r_output):
    names = ("age", "sex", "grade", "idh", "resection", *read_r_output("uncorrelated")["name"][:5])
    days = cohort.get_numeric_column("survival_days")
    design = build_stepwise_design(
        names, cohort.patients, (), lambda terms: fit_with_lifelines(terms, days, cohort.dead).log_likelihood_
    )
    assert design.names == tuple(read_r_output("stepwise")["name"]) != names


@pytest.mark.parametrize(("name", "stratum"), [("plain", ""), ("stratified", "idh")])
def test_hazard_ratios_curves_and_bands_are_those_of_survival(cohort, read_r_output, name, stratum):
    cox = fit_cox(build_design(("age", "resection"), cohort.patients), cohort, stratum)
    ratios = [cox.hazard_ratios[title] for title in sorted(cox.hazard_ratios)]
    assert np.array(ratios) == pytest.approx(read_r_output(f"{name}_ratios").to_numpy(), rel=1e-3)
    for survived in (0, 6):
        curve = cox.predict_survival([{"age": 52, "resection": "subtotal", "idh": "wildtype"}], survived, [12, 24, 36])[
            :, 0
        ]
        assert curve == pytest.approx(read_r_output(f"{name}_curve_{survived}").to_numpy(), abs=2e-4)


def test_the_c_index_is_that_of_survival(cohort, read_r_output):
    concordance = ComparablePairs.from_deaths(
        cohort.get_numeric_column("survival_days"), cohort.dead
    ).build_concordance_statistic(cohort.ages)
    assert concordance(np.arange(len(cohort))) == pytest.approx(read_r_output("concordance")["value"][0], abs=1e-6)
