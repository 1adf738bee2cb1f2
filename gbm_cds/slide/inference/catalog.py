"""The names of the slide models and the settings that their cards hold. Imports no neural network library."""

from typing import Literal

from gbm_cds.domain.record import Record
from gbm_cds.models.registry import ModelRegistry, ModelVersion
from gbm_cds.slide.recipe import Patching, PatchSelection

GRADE, IDH, MGMT = "predicted_grade_4", "predicted_idh_mutant", "predicted_mgmt_methylated"
CODELETION = "predicted_1p19q_codeleted"
SURVIVAL, FUSED = "long_survival_slide", "long_survival_fused"
# These two give no finding. They decide which tissue the others see.
TISSUE_CHECK, TUMOUR_FILTER = "glioma_tissue", "tumour_patches"

TITLES = {
    GRADE: "Grade 4, predicted from H&E",
    IDH: "IDH mutation, predicted from H&E",
    CODELETION: "1p/19q codeletion, predicted from H&E",
    MGMT: "MGMT promoter methylation, predicted from H&E",
    SURVIVAL: "Long rather than short survival, from the slide",
    FUSED: "Long rather than short survival, from the slide and clinical facts",
    TISSUE_CHECK: "Likeness of tissue to the gliomas that the slide models learnt from",
    TUMOUR_FILTER: "Tumour against other patches",
}
PREDICTED_FINDINGS = (GRADE, IDH, CODELETION, MGMT, SURVIVAL)
HEAD_FILE = "head.safetensors"
VOTE_CUT_OFF = 0.52  # above it, method B calls a patient methylated


class ScoreCalibration(Record):
    """From a score's log odds to those of the outcome, fitted on held-out patients."""

    slope: float
    intercept: float
    covariance: tuple[tuple[float, float], tuple[float, float]] = ((0, 0), (0, 0))
    # Of the calibrated log odds: between one patient's patches, and between laboratories if that was measured.
    patch_variance: float = 0
    laboratory_variance: float | None = None


class HeadSettings(Record):
    """The `settings` of a card."""

    kind: Literal["vote", "attention"]
    patching: Patching
    selection: PatchSelection
    fine_tuned: bool = False  # then the model's own directory is its encoder
    calibration: ScoreCalibration
    note: str = ""  # printed beside every prediction


def list_slide_models(registry: ModelRegistry, include_shadow: bool) -> list[ModelVersion]:
    """Return the models in service and, with `include_shadow`, each finding's newest version.

    Tissue filters must be in service.
    """
    names = (TISSUE_CHECK, TUMOUR_FILTER, *PREDICTED_FINDINGS)
    serving = [model for name in names if (model := registry.select_model(name))]
    newest = (
        [model for name in PREDICTED_FINDINGS for model in registry.list_versions(name)[-1:]] if include_shadow else []
    )
    return list(dict.fromkeys([*serving, *newest]))
