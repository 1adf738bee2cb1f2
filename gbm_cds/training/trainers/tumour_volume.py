"""The segmenter: a brain network and a tumour network, scored on one test set or by cross-validation."""

from collections.abc import Sequence

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.models.registry import ModelRegistry
from gbm_cds.mri.preprocessing.brain_extraction import create_brain_mask, predict_brain_probability
from gbm_cds.mri.preprocessing.resampling import create_image_on_grid, create_isotropic_grid
from gbm_cds.mri.segmentation.segmenter import Segmenter, load_segmenter
from gbm_cds.pipeline.measurement import select_segmenter_model
from gbm_cds.training.mri.dataset import SegmentedStudy, read_segmentation_split
from gbm_cds.training.mri.segmenter_card import build_segmenter_card
from gbm_cds.training.mri.segmenter_scores import DICE_NAMES, score_study, tune_baseline_threshold
from gbm_cds.training.mri.segmenter_training import RECIPES, NetworkRecipe, SegmenterTrainingRun, build_segmenter
from gbm_cds.training.mri.training_volumes import SPACING_MM, TrainingVolume, build_training_volume
from gbm_cds.training.trainers import TrainedModel, TrainingRequest

MAX_SKULL_DONORS = 8


def train(request: TrainingRequest) -> TrainedModel:
    if request.recipe not in RECIPES:
        raise InvalidInputError(f"There is no recipe named {request.recipe!r}; choose one of {', '.join(RECIPES)}.")
    brain_recipe, tumour_recipe = RECIPES[request.recipe]
    split = read_segmentation_split(request.table, request.seed)
    run = SegmenterTrainingRun(request.checkpoints, request.track, request.seed, request.steps)
    # The shipped model rather than the site's own, which may have seen today's test patients.
    shipped = load_segmenter(select_segmenter_model(ModelRegistry()))
    volumes = {study: _build_volume(study, shipped) for study in run.track(split.list_studies(), "Aligning scans")}

    def list_volumes(studies: Sequence[SegmentedStudy], recipe: NetworkRecipe) -> list[TrainingVolume]:
        return [volumes[study] for study in studies if recipe is tumour_recipe or "brain" in study.files]

    brain, tumour = shipped.brain, shipped.tumour
    # Few sites have brain masks. Without them, the shipped brain network is kept.
    if brain_recipe.pretraining and (masked := list_volumes(split.training, brain_recipe)):
        brain = run.pretrain_network("brain", brain_recipe, masked)
    if tumour_recipe.pretraining:
        tumour = run.pretrain_network("tumour", tumour_recipe, list_volumes(split.training, tumour_recipe))

    def fine_tune_segmenter(name: str, studies: Sequence[SegmentedStudy]) -> Segmenter:
        masked = list_volumes(studies, brain_recipe)
        return build_segmenter(
            run.fine_tune_network(f"brain-{name}", brain, brain_recipe, masked) if masked else brain,
            run.fine_tune_network(f"tumour-{name}", tumour, tumour_recipe, list_volumes(studies, tumour_recipe)),
            tumour_recipe,
        )

    scores = []
    for number, fold in enumerate(split.folds, 1):
        training = split.list_studies(excluded_fold=fold)
        segmenter = fine_tune_segmenter(f"fold-{number}", training)
        threshold = tune_baseline_threshold([volumes[study] for study in training])
        skulls = [volumes[study] for study in fold if volumes[study].has_skull][:MAX_SKULL_DONORS]
        scores += [
            score_study(study, volumes[study], skulls, segmenter, threshold) for study in run.track(fold, "Scoring")
        ]
    if not any(DICE_NAMES["whole"] in study.values for study in scores):
        raise InvalidInputError(f"No held-out study of {request.table} has a tumour in its seg, so none can be scored.")
    if len(split.folds) > 1:
        segmenter = fine_tune_segmenter("final", split.list_studies())
    card = build_segmenter_card(segmenter.settings, scores, split, request.sources)
    return TrainedModel(card, segmenter.serialize_weights())


def _build_volume(study: SegmentedStudy, shipped: Segmenter) -> TrainingVolume:
    if "brain" in study.files:
        return build_training_volume(study)
    flair = study.read_scans()["flair"]
    grid = create_isotropic_grid(flair, SPACING_MM)
    brain = create_brain_mask(predict_brain_probability(shipped, {"flair": flair}, "flair"), grid)
    return build_training_volume(study, create_image_on_grid(brain, grid))
