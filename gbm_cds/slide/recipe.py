"""How a slide is cut into patches and encoded, and how a model is trained on them."""

from typing import Literal

from pydantic import Field

from gbm_cds.domain.record import Record

# ImageNet ResNet-50 cut after its third stage. Any other name is a hub repository or a directory in timm's format.
DEFAULT_ENCODER = "resnet50"

# "tumour" is the best available source: the annotation, else the filter in service, else the cellular tissue.
PatchSelection = Literal["tumour", "outline", "filter", "cellular", "tissue"]


class Patching(Record):
    """Everything that decides a slide's features. The defaults are method A's, with the ink filter added."""

    patch_px: int = Field(default=256, ge=32, le=1024)
    microns_per_pixel: float = Field(default=0.5, ge=0.1, le=8)
    ink_filter: bool = True
    vahadane: bool = False
    encoder: str = DEFAULT_ENCODER
    input_px: int | None = Field(
        default=None, ge=32
    )  # for a vision transformer, if not the size that it was trained at
    variant: int = 0  # above 0, the seed of a random restaining for training


# The scale at which every slide is checked for blur, cells and likeness to glioma.
SCREENING = Patching(microns_per_pixel=2.0)


class FineTuning(Record):
    """The rates, warm-up, cosine decay and label smoothing are method B's."""

    steps: int = Field(default=2000, ge=1)
    batch: int = Field(default=32, ge=2)
    peak_rate: float = 1.75e-3
    final_rate: float = 1.75e-5
    warm_up_share: float = 0.1
    label_smoothing: float = 0.1


class SlideRecipe(Record):
    name: str
    findings: tuple[str, ...] = ()
    patching: Patching = Patching()
    selection: PatchSelection = "tumour"
    variants: int = Field(default=0, ge=0)  # restained copies of each training patch
    fine_tune: FineTuning | None = None
    folds: int = Field(default=10, ge=1)  # 1 holds out a quarter of the patients, once
    most_patches: int = Field(default=256, ge=1)  # of one patient, drawn at random for training and its validation
