"""The generic evaluation page: train a model with each recipe, save nothing, and show each card's metrics."""

from collections.abc import Mapping
from dataclasses import replace

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.models.card import ModelCard
from gbm_cds.training import trainers
from gbm_cds.training.evaluation.page import EvaluationPage, PageSection, format_metric
from gbm_cds.training.evaluation.pages.sections.exclusions import build_exclusions_section
from gbm_cds.training.evaluation.pages.sections.predictions import plot_roc_and_calibration
from gbm_cds.training.evaluation.pages.sections.published import get_published_metrics
from gbm_cds.training.trainers import TrainedModel, TrainingRequest


def build_recipes_page(name: str, request: TrainingRequest) -> EvaluationPage:
    trained, refusals = _train_recipes(name, request)
    cards = {recipe: model.card for recipe, model in trained.items()}
    first = next(iter(cards.values()))
    counts = {recipe: model.left_out for recipe, model in trained.items() if model.left_out is not None}
    methods = [(recipe, card.preprocessing, card.validation) for recipe, card in cards.items()]
    return EvaluationPage(
        first.title,
        [
            *(f"Recipe {recipe}. {card.performance[0]}. {card.evidence.reason}" for recipe, card in cards.items()),
            *(f"Recipe {recipe} was not evaluated. {error}" for recipe, error in refusals.items()),
        ],
        [
            build_metrics_section(name, cards),
            *plot_roc_and_calibration({recipe: model.held_out for recipe, model in trained.items() if model.held_out}),
            *([build_exclusions_section(counts)] if counts else []),
            PageSection("Method", first.intended_patients, [("Recipe", "Model", "Validation"), *methods]),
            PageSection("Limits", " ".join(dict.fromkeys(limit for card in cards.values() for limit in card.limits))),
        ],
    )


def build_metrics_section(name: str, cards: Mapping[str, ModelCard]) -> PageSection:
    """The cards' figures side by side, and the paper's beside them."""
    paper = get_published_metrics(name)
    columns = {
        title: {figure.name: f"{format_metric(figure)}, n = {figure.patients}" for figure in card.performance}
        for title, card in cards.items()
    }
    figures = dict.fromkeys(figure for column in columns.values() for figure in column)
    columns |= {"Published": paper.figures} if paper.figures else {}
    rows = [(figure, *(column.get(figure, "") for column in columns.values())) for figure in figures]
    text = f"With 95% intervals, and the number of patients. {paper.basis}"
    return PageSection("Figures on held-out patients", text.strip(), [("Figure", *columns), *rows])


def _train_recipes(name: str, request: TrainingRequest) -> tuple[dict[str, TrainedModel], dict[str, InvalidInputError]]:
    """One recipe's refusal doesn't cost the hours spent on the others."""
    trained, refusals = {}, {}
    # Slide models keep their features in the site directory, and the recipes share them.
    site = request.site if request.site.root else Site(request.checkpoints / "site")
    for number, recipe in enumerate(dict.fromkeys(part.strip() for part in request.recipe.split(","))):
        checkpoints = request.checkpoints / f"recipe_{number}"
        checkpoints.mkdir(parents=True, exist_ok=True)
        try:
            model = trainers.train(name, replace(request, site=site, checkpoints=checkpoints, recipe=recipe))
            trained[recipe] = replace(model, files={})
        except InvalidInputError as error:
            refusals[recipe] = error
    if not trained:
        raise next(iter(refusals.values()))
    return trained, refusals
