import html
import re

import numpy as np
import pytest
import SimpleITK as sitk
from lifelines import KaplanMeierFitter
from scipy.stats import binomtest

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.training.evaluation.held_out import HeldOutPredictions
from gbm_cds.training.evaluation.pages.sections.predictions import compute_calibration_groups
from gbm_cds.training.tabular.cohort import read_survival_cohort
from gbm_cds.training.tabular.features import add_radiomic_features
from gbm_cds.training.tabular.survival_curves import build_death_predictions
from gbm_cds.training.trainers import TrainingRequest
from tests.prognosis import cohorts
from tests.prognosis.helpers import run_command, train_model


def run_evaluation(name, table, directory, *options):
    table.to_csv(directory / "table.csv", index=False)
    run_command("evaluate", name, directory / "table.csv", "--out", directory / "page.html", *options)
    return (directory / "page.html").read_text("utf-8")


def parse_rows(page):
    table_rows = (re.findall(r"<t[dh]>(.*?)</t[dh]>", row) for row in re.findall(r"<tr>(.*?)</tr>", page))
    return {html.unescape(first): rest for first, *rest in table_rows}


def get_image_titles(page):
    return re.findall(r'<img alt="(.*?)" src="data:image/png', page)


def test_a_model_without_a_page_of_its_own_shows_its_card_and_is_not_installed(tmp_path):
    name, table, site = "malignancy_at_diagnosis", cohorts.simulate_malignancies(), Site.create(tmp_path / "site")
    table.loc[:2, "age"], table.loc[3:4, "malignant"] = 10, ""
    page = run_evaluation(name, table, tmp_path, "--site", site.root)
    assert site.models.list_versions(name) == []
    card = train_model(name, table, site.root).card
    for figure in card.performance[:2]:
        assert parse_rows(page)[figure.name] == [
            "{:.3f} ({:.3f} to {:.3f}), n = 395".format(figure.value, *figure.interval)
        ]
    assert card.evidence.reason in html.unescape(page) and get_image_titles(page) == ["ROC and calibration"]
    assert parse_rows(page)["No model covers patients under 18."] == ["3"]
    assert parse_rows(page)["There is no value for malignant."] == ["2"]


def test_recipes_are_compared_and_an_invalid_recipe_does_not_stop_the_rest(tmp_path):
    page = run_evaluation(
        "malignancy_at_diagnosis", cohorts.simulate_malignancies(), tmp_path, "--recipe", "default, typo,paper"
    )
    assert parse_rows(page)["Figure"] == ["default", "paper"] and all(parse_rows(page)["AUC"])
    assert "Recipe typo was not evaluated. There is no recipe named" in page


@pytest.mark.parametrize(
    ("name", "table", "cause"),
    [
        ("sections", cohorts.simulate_malignancies(), "no model named 'sections'"),
        ("survival_by_idh", cohorts.simulate_survival(12), "needs at least 10"),
        ("long_survival_clinical", cohorts.simulate_glioblastomas(28), "needs at least 15"),
    ],
)
def test_a_refusal_writes_no_page(tmp_path, name, table, cause):
    with pytest.raises(InvalidInputError, match=cause):
        run_evaluation(name, table, tmp_path)
    assert not (tmp_path / "page.html").exists()


@pytest.mark.slow
def test_method_a_is_repeated_beside_its_published_figures_and_the_same_seed_gives_the_same_page(tmp_path):
    table = cohorts.simulate_glioblastomas(200)
    table.loc[:4, "survival_days"], table.loc[5:7, ["survival_days", "dead"]] = 330, [100, 0]
    page = run_evaluation("long_survival_clinical", table, tmp_path)
    table_rows = parse_rows(page)
    assert table_rows["Published mean"][2] == "0.715" and table_rows["Sex female"][-1] == "0.712"
    assert float(table_rows["Mean"][2].split()[0]) == pytest.approx(
        np.mean([float(table_rows[str(n)][2]) for n in range(1, 11)]), abs=1e-3
    )
    assert 0.6 < float(table_rows["AUC"][0].split()[0]) < 0.85  # the planted odds allow about 0.76
    assert (table_rows["Died between 9 and 13 months."], table_rows["Last seen alive before 13 months."]) == (
        ["5"],
        ["3"],
    )
    assert get_image_titles(page) == [
        "ROC and calibration",
        "Gain ranking",
        "First tree",
        "SHAP summary",
        "Interaction of age and sex",
    ]
    assert run_evaluation("long_survival_clinical", table, tmp_path) == page


@pytest.mark.slow
def test_method_c_compares_its_six_models_and_never_scores_the_rows_marked_test(tmp_path):
    table = cohorts.simulate_survival(210, radiomic_ratio=3).assign(split=["test"] * 10 + ["train"] * 200)
    page = run_evaluation("survival_5_years", table, tmp_path)
    table_rows = parse_rows(page.split("<h2>Hazard ratios")[0])
    harrell = {title[:3]: float(cells[2].split()[0]) for title, cells in table_rows.items() if title[0] == "("}
    assert len(harrell) == 6 and harrell["(e)"] > harrell["(c)"] > 0.5
    assert table_rows["(e) post-operative facts and radiomics"][-1] == "0.74 (0.64 to 0.84)"
    assert "Trained on 150 patients" in page and "Marked test" in page
    assert {"Time-dependent AUC", "Kaplan–Meier curves: IDH", "Cox LASSO"} <= {*get_image_titles(page)}


def test_the_velocity_page_counts_the_patients_with_one_scan(tmp_path):
    table = cohorts.simulate_growth(60)
    page = run_evaluation("predicted_growth_velocity", table[(table.index > 3) | ~table.patient.duplicated()], tmp_path)
    assert "56 patients have a velocity" in page and get_image_titles(page) == ["Velocity by factor"]
    assert parse_rows(page)["Followed for under 30 days without treatment or shrinkage."] == ["4"]


def test_a_calibration_point_has_wilsons_interval():
    held_out = HeldOutPredictions("", np.repeat([0.2, 0.8], 40), np.arange(80) % 40 < np.repeat([6, 40], 40))
    expected = [[p, k / 40, *binomtest(k, 40).proportion_ci(method="wilson")] for p, k in ((0.2, 6), (0.8, 40))]
    assert compute_calibration_groups(held_out) == pytest.approx(np.array(expected), abs=1e-6)


def test_weighting_gives_the_kaplan_meier_death_fraction_under_heavy_censoring(tmp_path):
    random, table = np.random.default_rng(0), cohorts.simulate_survival(4000)
    died, lost = random.exponential(5 * 365.25, 4000), random.exponential(4 * 365.25, 4000)
    table.assign(survival_days=np.ceil(np.minimum(died, lost)), dead=died < lost).to_csv(tmp_path / "table.csv")
    held_out = build_death_predictions(np.ones((4000, 121)), read_survival_cohort(tmp_path / "table.csv"))
    assert held_out.observed.mean() > 0.75
    survival = KaplanMeierFitter().fit(np.minimum(died, lost), died < lost).predict(5 * 365.25)
    assert np.average(held_out.observed, weights=held_out.weights) == pytest.approx(1 - survival, abs=0.002)


def test_the_scans_of_a_table_are_measured_through_the_requests_workers(tmp_path):
    for side in (6, 8):
        (tmp_path / str(side)).mkdir()
        mask = np.pad(np.ones((side,) * 3, np.uint8), 4)
        for name, voxels in (("seg", mask), ("flair", np.random.default_rng(0).normal(size=mask.shape) + 3 * mask)):
            sitk.WriteImage(sitk.GetImageFromArray(voxels), tmp_path / f"{side}/{name}.nii.gz")
    sent = []

    def measure_scans(*directories):
        cohorts.simulate_survival(3).assign(scans=directories).to_csv(tmp_path / "table.csv", index=False)
        request = TrainingRequest(
            tmp_path / "table.csv",
            Site(),
            tmp_path,
            (),
            spread=lambda *job: sent.append(job) or map(*job, strict=False),
        )
        return add_radiomic_features(read_survival_cohort(request.table), request)

    cohort, features = measure_scans("6", "", "8")
    assert [facts["flair_original_shape_voxelvolume"] for facts in cohort.patients] == [216, 512]
    assert (len(features), len(sent[0][1]), cohort.left_out.total()) == (107, 2, 1)
    with pytest.raises(InvalidInputError, match=r"line 3: .*needs seg\.nii\.gz"):
        measure_scans("6", "absent", "8")
