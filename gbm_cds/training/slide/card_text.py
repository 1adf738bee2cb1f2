"""The sentences that slide models' cards share."""

from gbm_cds.slide.recipe import DEFAULT_ENCODER, SlideRecipe
from gbm_cds.training.slide.cohort import SlideCohort
from gbm_cds.training.slide.sampling import REFUSED, UNSTORED

REGIONS = "The model was validated on chosen tumour regions, not on whole slides."
NESTED = (
    "Settings and calibration were chosen inside each training fold, and each held-out patient was scored once, "
    "whether or not the tissue check would have refused the slide."
)
SELECTIONS = {
    "tumour": "the tumour (a pathologist's outline, else the tumour filter, else the cellular tissue)",
    "outline": "a pathologist's outline",
    "filter": "what the tumour filter keeps",
    "cellular": "the cellular tissue",
    "tissue": "all tissue",
}


def describe_preprocessing(recipe: SlideRecipe, kind: str) -> str:
    patching = recipe.patching
    encoder = "ImageNet ResNet-50 to its third stage" if patching.encoder == DEFAULT_ENCODER else patching.encoder
    steps = [
        f"Curated {patching.patch_px} px patches at {patching.microns_per_pixel:g} µm a pixel, "
        f"from {SELECTIONS[recipe.selection]}",
        "Vahadane normalisation" if patching.vahadane else "",
        f"{encoder}, {'fine-tuned' if recipe.fine_tune else 'frozen'}",
        f"trained with {recipe.variants} restained copies of each patch" if recipe.variants else "",
        {"vote": "a linear patch model and a weighted vote", "attention": "gated attention"}.get(kind, kind),
    ]
    return "; ".join(filter(None, steps)) + "."


def describe_interval(covers_laboratories: bool) -> str:
    coverage = "and the spread" if covers_laboratories else "but not the spread"
    return (
        f"A prediction's interval covers its calibration and the sampling of patches, {coverage} between laboratories."
    )


def describe_counts(cohort: SlideCohort) -> str:
    used = cohort.slides.total() - cohort.slides[REFUSED] - cohort.slides[UNSTORED]
    patients = len({case.patient for case in (*cohort.cases, *cohort.external_cases)})
    external_count = len({case.patient for case in cohort.external_cases})
    external = f" Of them, {external_count} external patients were never learnt from." if external_count else ""
    return (
        f"{used} slides or regions of {patients} patients were used; {cohort.slides[REFUSED]} more failed "
        f"the checks of colour, focus or cellularity{describe_unstored(cohort)}.{external}"
    )


def describe_unstored(cohort: SlideCohort) -> str:
    count = cohort.slides[UNSTORED]
    return f", and {count} had neither pixels nor this recipe's stored features" if count else ""
