"""Who gets which prognosis from the shipped models, and when."""

import math
from datetime import date
from itertools import pairwise

import pytest

from gbm_cds.config.site import Site
from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.prognosis.additive_effects import AdditiveEffectsModel
from tests.prognosis.helpers import get_findings

LONG, CURVE = "long_survival_clinical", "survival_5_years"
DIAGNOSED = {"diagnosis_date": "2020-01-15", "diagnosis_basis": "pathology"}
GLIOBLASTOMA = {"age": 62, "sex": "male", "diagnosis": "glioblastoma", "idh": "wildtype", "grade": 4, **DIAGNOSED}
ASTROCYTOMA = {"age": 45, "diagnosis": "astrocytoma", "idh": "mutant", "grade": 3, **DIAGNOSED}


def omit_facts(facts, *names):
    return {name: value for name, value in facts.items() if name not in names}


def create_moment(*day):
    return AssessmentTime(today=date(*day), alive_on=date(*day))


def get_reported_names(facts, moment=None):
    findings_by_name = get_findings(facts, moment or create_moment(2020, 1, 20))
    return {name for name in (LONG, CURVE) if name in findings_by_name and findings_by_name[name].value is not None}


@pytest.mark.parametrize(
    ("facts", "model"),
    [
        (GLIOBLASTOMA, LONG),
        (ASTROCYTOMA, CURVE),
        (ASTROCYTOMA | {"idh": "wildtype"}, CURVE),
        (ASTROCYTOMA | {"idh": "wildtype", "tert": "mutant"}, LONG),
        (ASTROCYTOMA | {"tert": "mutant", "codeletion_1p19q": "codeleted"}, CURVE),
    ],
)
def test_a_diagnosis_gets_one_survival_model(facts, model):
    assert get_reported_names(facts) == {model}


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        (GLIOBLASTOMA | {"age": 17}, "under 18"),
        (GLIOBLASTOMA | {"idh": "mutant"}, "grade 4 IDH-mutant"),
        (GLIOBLASTOMA | {"h3": "mutant"}, "H3-altered"),
        (omit_facts(GLIOBLASTOMA, "idh"), "IDH status is unknown"),
        (omit_facts(GLIOBLASTOMA, "diagnosis"), "No glioma diagnosis"),
        (omit_facts(GLIOBLASTOMA, "diagnosis_date"), "date of first diagnosis is unknown"),
        (GLIOBLASTOMA | {"diagnosis_date": "2021"}, "later than this assessment"),
        (GLIOBLASTOMA | {"dead": "yes"}, "has died"),
        (ASTROCYTOMA | {"death_date": "2020-01-18"}, "has died"),
        (ASTROCYTOMA | {"recurrence_date": "2020-01-19"}, "has recurred"),
        (ASTROCYTOMA | {"cdkn2a_deletion": "yes"}, "may be grade 4"),
        (ASTROCYTOMA | {"diagnosis": "circumscribed_glioma"}, "circumscribed"),
    ],
)
def test_a_patient_outside_every_population_gets_the_reason_and_no_number(facts, reason):
    assert all(reason in finding.abstained for finding in get_findings(facts, create_moment(2020, 1, 20)).values())


@pytest.mark.parametrize(("facts", "name"), [(GLIOBLASTOMA, LONG), (ASTROCYTOMA, CURVE)])
def test_a_model_abstains_without_an_age_or_far_beyond_the_ages_that_it_saw(facts, name):
    assert "Age is unknown" in get_findings(omit_facts(facts, "age"))[name].abstained
    assert "Age is outside" in get_findings(facts | {"age": 115})[name].abstained


def test_no_curve_runs_far_past_the_time_that_its_idh_group_was_followed():
    mutant, wildtype = (get_findings(ASTROCYTOMA | {"idh": idh}) for idh in ("mutant", "wildtype"))
    assert mutant["survival_10_years"].value > 0
    assert "too few such patients" in wildtype["survival_10_years"].abstained
    assert any("extrapolated" in note for note in wildtype[CURVE].notes)


def test_a_codeletion_without_an_idh_mutation_gets_no_curve():
    assert (
        "in doubt" in get_findings(ASTROCYTOMA | {"idh": "wildtype", "codeletion_1p19q": "codeleted"})[CURVE].abstained
    )


def test_a_tables_row_is_a_patient_at_diagnosis_whatever_its_outcome():
    assert get_findings(GLIOBLASTOMA | {"dead": "yes"})[LONG].value == get_findings(GLIOBLASTOMA)[LONG].value > 0


@pytest.mark.parametrize("more", [{}, {"mgmt": "methylated", "karnofsky": 70, "resection": "biopsy", "age": 44.5}])
def test_the_shap_values_add_up_to_the_log_odds_and_unknown_inputs_are_named(more):
    finding = get_findings(GLIOBLASTOMA | more)[LONG]
    base = AdditiveEffectsModel.model_validate_json(Site().models.select_model(LONG).read_file("effects.json")).base
    assert base + sum(finding.contributions.values()) == pytest.approx(
        math.log(finding.value / (1 - finding.value)), abs=2e-3
    )
    assert finding.missing == (() if more else ("mgmt", "karnofsky", "resection"))
    assert finding.contributions.keys() == finding.inputs.keys()
    assert finding.interval[0] < finding.value < finding.interval[1]


def test_an_indeterminate_mgmt_counts_as_unknown():
    assert get_findings(GLIOBLASTOMA | {"mgmt": "indeterminate"})[LONG] == get_findings(GLIOBLASTOMA)[LONG]


@pytest.mark.parametrize(
    ("name", "worst_to_best"),
    [
        ("age", range(85, 25, -3)),
        ("mgmt", ["unmethylated", "indeterminate", "methylated"]),
        ("karnofsky", [50, 60, 70, 80, 90, 100]),
        ("resection", ["biopsy", "subtotal", "gross_total"]),
    ],
)
def test_a_better_input_never_worsens_the_odds(name, worst_to_best):
    values = [get_findings(GLIOBLASTOMA | {name: value})[LONG].value for value in worst_to_best]
    assert values == sorted(values) and values[0] < values[-1]


def test_long_against_short_is_not_given_after_nine_months_survived():
    assert get_reported_names(GLIOBLASTOMA, create_moment(2020, 10, 1)) == {LONG}
    assert "has lived 9 months" in get_findings(GLIOBLASTOMA, create_moment(2020, 10, 20))[LONG].abstained
    assert (
        "may have lived"
        in get_findings(GLIOBLASTOMA | {"diagnosis_date": "2020"}, create_moment(2020, 10, 20))[LONG].abstained
    )


def test_the_curve_falls_within_its_band_through_the_yearly_figures():
    findings_by_name = get_findings(ASTROCYTOMA)
    curve = {point.years: point for point in findings_by_name[CURVE].curve}
    assert all(later.low < later.value <= earlier.value for earlier, later in pairwise(curve.values()))
    assert all(point.value <= point.high <= 1 for point in curve.values())
    for years, name in ((1, "survival_1_year"), (2, "survival_2_years"), (5, CURVE), (10, "survival_10_years")):
        assert curve[years].value == findings_by_name[name].value
    assert findings_by_name[CURVE].hazard_ratios


def test_the_curve_is_conditioned_on_the_time_survived():
    start, later = get_findings(ASTROCYTOMA), get_findings(ASTROCYTOMA, create_moment(2022, 1, 20))
    assert later[CURVE].value == pytest.approx(start[CURVE].value / start["survival_2_years"].value, abs=2e-4)
    assert (later[CURVE].curve[0].years, later[CURVE].curve[0].value) == (2, 1)
    assert "already lived that long" in later["survival_2_years"].abstained
    assert "lived 24 months" in " ".join(later[CURVE].notes)


def test_time_without_news_of_the_patient_is_not_time_survived():
    assert (
        get_findings(ASTROCYTOMA, AssessmentTime(today=date(2023, 1, 1)))[CURVE].value
        == get_findings(ASTROCYTOMA)[CURVE].value
    )


def test_an_unknown_input_widens_the_band():
    def compute_width(facts):  # on the scale on which the band is symmetrical
        low, high = get_findings(facts)[CURVE].interval
        return math.log(math.log(low) / math.log(high))

    assert compute_width(ASTROCYTOMA) > compute_width(
        ASTROCYTOMA | {"codeletion_1p19q": "intact", "side": "left", "lobe": "frontal"}
    )


def test_malignancy_and_velocity_say_that_a_site_must_train_them():
    findings_by_name = get_findings(ASTROCYTOMA)
    for name in ("malignancy_at_diagnosis", "malignancy_after_surgery", "predicted_growth_velocity"):
        assert "this site has trained none" in findings_by_name[name].abstained
