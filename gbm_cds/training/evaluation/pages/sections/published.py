"""The three papers' own figures, under the names that ours have."""

from dataclasses import dataclass

from gbm_cds.prognosis.survival_curve import POSTOPERATIVE_RADIOMICS, PREOPERATIVE_RADIOMICS
from gbm_cds.training.evaluation.riskset import DYNAMIC_C_INDEX


@dataclass(frozen=True)
class PublishedMetrics:
    figures: dict[str, str]
    basis: str


_METHOD_A = "Method A's figures are means over 10 random splits of 188 TCGA patients, each with 18 to test on."
_METHOD_C = "Method C's figures are of a random quarter of its own 288 patients."
PUBLISHED = {
    "long_survival_clinical": PublishedMetrics(
        {
            "Validation AUC": "0.667",
            "Validation accuracy": "0.617",
            "Test AUC": "0.715",
            "Test accuracy": "0.672",
            "Sex female": "0.712",
            "Sex male": "0.652",
            "MGMT promoter methylated": "0.694",
            "MGMT promoter unmethylated": "0.625",
        },
        _METHOD_A,
    ),
    "long_survival_slide": PublishedMetrics(
        {
            "AUC": "0.605",
            "AUC in women": "0.725",
            "AUC in men": "0.620",
            "AUC fused with age": "0.746, fused with its clinical model",
        },
        f"{_METHOD_A} It trained again within each subgroup.",
    ),
    "predicted_mgmt_methylated": PublishedMetrics(
        {"AUC": "0.86 on 57 TCGA patients; 0.83 on 25 of another hospital"},
        "Method B's figures are of its Swin transformer, behind its tumour filter.",
    ),
    "tumour_patches": PublishedMetrics({"AUC by patch": "0.994"}, "Method B split patches at random, not patients."),
    "tumour_volume": PublishedMetrics({"Whole-tumour Dice": "0.837"}, "Method C's figure is of held-out BraTS scans."),
    PREOPERATIVE_RADIOMICS.name: PublishedMetrics({DYNAMIC_C_INDEX: "0.67 (0.57 to 0.80)"}, _METHOD_C),
    POSTOPERATIVE_RADIOMICS.name: PublishedMetrics({DYNAMIC_C_INDEX: "0.74 (0.64 to 0.84)"}, _METHOD_C),
}


def get_published_metrics(model: str) -> PublishedMetrics:
    return PUBLISHED.get(model, PublishedMetrics({}, ""))
