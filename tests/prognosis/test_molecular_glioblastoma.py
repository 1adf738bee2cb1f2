"""WHO CNS5 counts a tumour as glioblastoma by its markers only if it is an astrocytic glioma."""

import pytest

from gbm_cds.config.site import Site
from gbm_cds.prognosis.eligibility import EligibilityRules

RULES = Site().load_rules("eligibility", EligibilityRules)


@pytest.mark.parametrize("marker", [{"tert": "mutant"}, {"egfr_amplification": "yes"}, {"chr7_gain_10_loss": "yes"}])
@pytest.mark.parametrize(
    ("tumour", "expected_model"),
    [
        ({"diagnosis": "astrocytoma"}, "long_survival_clinical"),
        ({"diagnosis": "oligodendroglioma", "codeletion_1p19q": "codeleted"}, None),
        ({"diagnosis": "oligodendroglioma"}, None),
        ({"diagnosis": "oligodendroglioma", "grade": 4}, None),
        ({"diagnosis": "diffuse_glioma", "codeletion_1p19q": "codeleted"}, None),
    ],
)
def test_markers_make_only_an_astrocytic_tumour_a_glioblastoma(marker, tumour, expected_model):
    (population,) = RULES.assign_populations([{"age": 50, "idh": "wildtype", "grade": 3} | marker | tumour])
    assert population.model == expected_model
