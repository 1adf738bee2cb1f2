"""From a table through `train` and `models promote` to a patient's finding."""

import math
from datetime import date

import numpy as np
import pytest

from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.domain.errors import InvalidInputError
from tests.prognosis import cohorts
from tests.prognosis.helpers import get_findings, run_command, train_and_promote, train_model

LONG, CURVE, VELOCITY = "long_survival_clinical", "survival_5_years", "predicted_growth_velocity"
GLIOBLASTOMA = {"age": 52, "sex": "male", "idh": "wildtype", "grade": 4}
LOWER_GRADE = {"age": 45, "sex": "male", "idh": "mutant", "grade": 2}
UNOPERATED = {"age": 45, "diagnosis": "low_grade_glioma", "diagnosis_basis": "working"}


def covers_value(finding, planted):
    low, high = finding.interval
    return low < planted < high and high - low < 0.4


def test_the_clinical_model_finds_the_planted_effects_and_serves_only_once_promoted(tmp_path):
    patient = GLIOBLASTOMA | {"mgmt": "methylated"}
    train_model(LONG, cohorts.simulate_glioblastomas(), tmp_path)
    assert get_findings(patient, site=tmp_path)[LONG].model.version == "shipped-1"
    run_command("models", "promote", LONG, "--site", tmp_path)
    finding = get_findings(patient, site=tmp_path)[LONG]
    assert finding.model.version == "site-1" and covers_value(finding, 1 / (1 + math.exp(-0.75)))
    assert finding.contributions["mgmt"] == pytest.approx(0.75, abs=0.25)
    assert finding.contributions["sex"] == pytest.approx(0, abs=0.15)


@pytest.mark.slow
def test_a_blank_that_only_one_hospital_leaves_does_not_stand_for_that_hospital(tmp_path):
    table = cohorts.simulate_glioblastomas()
    south = table.hospital == "South"
    table["survival_days"] = table.survival_days.mask(south & (table.index % 2 == 0), 150)
    train_model(LONG, table.assign(karnofsky=np.where(south, np.nan, 70 + 10 * (table.index % 3))), tmp_path)
    (tmp_path / f"models/{LONG}/in_service").write_text("1")  # the hospitals differ too much for `promote`
    blank, known = (
        get_findings(GLIOBLASTOMA | extra_facts, site=tmp_path)[LONG] for extra_facts in ({}, {"karnofsky": 80})
    )
    assert blank.model.version == "site-1" and blank.value == pytest.approx(known.value, abs=0.04)


@pytest.mark.slow
def test_the_papers_trees_are_served_with_shap_values_that_add_up(tmp_path):
    train_model(LONG, cohorts.simulate_glioblastomas(200), tmp_path, "--recipe", "paper")
    (tmp_path / f"models/{LONG}/in_service").write_text("1")
    young, old = (get_findings(GLIOBLASTOMA | {"age": age}, site=tmp_path)[LONG] for age in (30, 75))
    first, second = (
        math.log(finding.value / (1 - finding.value)) - sum(finding.contributions.values()) for finding in (young, old)
    )
    assert young.model.version == "site-1" and young.value > old.value
    assert first == pytest.approx(second, abs=0.01)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    train_and_promote(CURVE, table := cohorts.simulate_survival(), directory)
    # With age as its only signal, a pre-operative model could not beat age alone.
    train_and_promote("survival_preoperative", table.assign(multifocal=table.idh == "wildtype"), directory)
    return directory


def test_the_cox_model_finds_the_planted_hazards(site):
    finding = get_findings(LOWER_GRADE, site=site)[CURVE]
    assert covers_value(finding, math.exp(-5 * cohorts.compute_yearly_hazard(45, 2, "mutant")))
    ratios = {title.split()[0]: max(ratio, 1 / ratio) for title, (ratio, *_) in finding.hazard_ratios.items()}
    assert [ratios["Age,"], ratios["WHO"], ratios["IDH"]] == pytest.approx([1.5, 2, 3], rel=0.2)


def test_a_patient_moves_from_the_preoperative_model_to_the_postoperative_as_facts_arrive(site):
    before, after = (get_findings(facts, site=site)[CURVE] for facts in (UNOPERATED, LOWER_GRADE))
    assert [(finding.model.name, finding.model.version) for finding in (before, after)] == [
        ("survival_preoperative", "site-1"),
        (CURVE, "site-1"),
    ]
    assert "only if pathology confirms" in before.notes[0]


@pytest.mark.slow
def test_a_radiomic_model_finds_the_planted_feature_and_wins_where_there_is_a_scan(tmp_path):
    table = cohorts.simulate_survival(300, radiomic_ratio=2.5)
    for name in (CURVE, "survival_postoperative_radiomics"):
        train_and_promote(name, table, tmp_path)
    scan = dict.fromkeys(cohorts.FEATURES, 0.0)
    low, high = (
        get_findings(LOWER_GRADE, site=tmp_path, radiomics=scan | {cohorts.FEATURES[0]: feature_value})[CURVE]
        for feature_value in (0, 1)
    )
    assert low.model.name == "survival_postoperative_radiomics"
    assert math.log(high.value) / math.log(low.value) == pytest.approx(2.5, rel=0.2)
    assert get_findings(LOWER_GRADE, site=tmp_path)[CURVE].model.name == CURVE


def test_malignancy_at_diagnosis_follows_the_planted_probabilities(tmp_path):
    train_and_promote(name := "malignancy_at_diagnosis", cohorts.simulate_malignancies(), tmp_path)
    assert covers_value(get_findings(UNOPERATED | {"multifocal": "yes"}, site=tmp_path)[name], 0.7)
    assert covers_value(get_findings(UNOPERATED | {"multifocal": "no"}, site=tmp_path)[name], 0.2)
    assert "doesn't enhance" in get_findings(UNOPERATED | {"enhancement": "no"}, site=tmp_path)[name].abstained


@pytest.mark.parametrize(
    ("name", "facts", "years"),
    [("malignancy_before_surgery", UNOPERATED, 2), ("malignancy_after_surgery", LOWER_GRADE, 5)],
)
def test_transformation_follows_the_planted_hazards_until_its_time_has_passed(tmp_path, name, facts, years):
    train_and_promote(name, cohorts.simulate_transformations(), tmp_path)
    for multifocal, hazard in (("yes", 0.4), ("no", 0.08)):
        assert covers_value(
            get_findings(facts | {"multifocal": multifocal}, site=tmp_path)[name], 1 - math.exp(-hazard * years)
        )
    dated = {"diagnosis": "astrocytoma", "diagnosis_date": "2020", **facts} | (
        {"surgery_date": "2020"} if years == 5 else {}
    )
    assert "already passed" in get_findings(dated, AssessmentTime(today=date(2026, 6, 1)), tmp_path)[name].abstained
    assert "already enhances" in get_findings(facts | {"enhancement": "yes"}, site=tmp_path)[name].abstained


def test_the_velocity_model_finds_the_planted_rates_and_stops_at_radiotherapy(tmp_path):
    train_and_promote(VELOCITY, cohorts.simulate_growth(), tmp_path)
    rates = [get_findings(LOWER_GRADE | {"grade": grade}, site=tmp_path)[VELOCITY].value for grade in (2, 3)]
    assert rates == pytest.approx([3, 7], abs=0.4)
    assert "has started" in get_findings(LOWER_GRADE | {"radiotherapy_date": "2020"}, site=tmp_path)[VELOCITY].abstained


@pytest.mark.parametrize(
    ("name", "table", "outcomes"),
    [
        pytest.param(LONG, cohorts.simulate_glioblastomas, ["survival_days"], marks=pytest.mark.slow),
        (CURVE, cohorts.simulate_survival, ["survival_days", "dead"]),
        ("malignancy_at_diagnosis", cohorts.simulate_malignancies, ["malignant"]),
        ("malignancy_after_surgery", cohorts.simulate_transformations, ["last_clear_days", "first_malignant_days"]),
    ],
)
def test_a_model_of_shuffled_outcomes_is_refused_promotion(tmp_path, name, table, outcomes):
    with pytest.raises(InvalidInputError, match=r"stays in shadow.*no better than chance"):
        train_and_promote(name, cohorts.shuffle_outcomes(table(200), *outcomes), tmp_path)


def test_a_model_tested_only_on_a_random_split_stays_in_shadow_and_is_marked_so(tmp_path):
    with pytest.raises(InvalidInputError, match="not tested on other hospitals or later patients"):
        train_and_promote(
            name := "malignancy_at_diagnosis", cohorts.simulate_malignancies().drop(columns="hospital"), tmp_path
        )
    assert "in shadow" in get_findings(UNOPERATED, site=tmp_path)[name].abstained
    assert get_findings(UNOPERATED, site=tmp_path, shadow=True)[name].in_shadow


def test_without_hospitals_the_latest_quarter_is_held_out(tmp_path):
    table = (
        cohorts.simulate_malignancies().drop(columns="hospital").assign(diagnosis_date=[2017, 2018, 2019, 2020] * 100)
    )
    card = train_and_promote("malignancy_at_diagnosis", table, tmp_path).card
    assert "diagnosed after 2019" in card.validation and card.performance[0].patients == 100


def test_rows_marked_test_change_nothing_in_the_model(tmp_path):
    table = cohorts.simulate_malignancies()
    table["split"] = np.where(table.hospital == "South", "test", "train")
    flipped = table.assign(
        malignant=table.malignant.mask(table.split == "test", table.malignant.map({"yes": "no", "no": "yes"}))
    )
    first, second = (train_model("malignancy_at_diagnosis", variant, tmp_path).card for variant in (table, flipped))
    assert first.files == second.files
    assert first.performance[0].value == pytest.approx(1 - second.performance[0].value, abs=2e-4)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        (LONG, cohorts.simulate_glioblastomas(15)),
        (CURVE, cohorts.simulate_survival(12)),
        ("malignancy_at_diagnosis", cohorts.simulate_malignancies(15)),
        ("malignancy_before_surgery", cohorts.simulate_transformations(15)),
        (VELOCITY, cohorts.simulate_growth(6)),
    ],
)
def test_too_few_patients_are_refused_with_the_number_needed(tmp_path, name, table):
    with pytest.raises(InvalidInputError, match=r"has \d .* it needs at least 10\."):
        train_model(name, table, tmp_path)


def test_survival_in_months_is_not_taken_for_days(tmp_path):
    table = cohorts.simulate_survival()
    with pytest.raises(InvalidInputError, match="give days, not months"):
        train_model(CURVE, table.assign(survival_days=(table["survival_days"] / 30.4).round()), tmp_path)


def test_a_patient_on_two_rows_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="'SIMULATED-0'; it is on 2 rows"):
        train_model(CURVE, cohorts.simulate_survival().iloc[[0, *range(100)]], tmp_path)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        pytest.param(LONG, cohorts.simulate_glioblastomas(120), marks=pytest.mark.slow),
        ("malignancy_before_surgery", cohorts.simulate_transformations(120)),
    ],
)
def test_the_same_seed_gives_the_same_model_and_another_seed_another(tmp_path, name, table):
    first, again, reseeded = (train_model(name, table, tmp_path, "--seed", seed).card for seed in (1, 1, 2))
    assert (first.files, first.performance) == (again.files, again.performance)
    assert first.files != reseeded.files
