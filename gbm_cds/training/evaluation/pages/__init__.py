"""One module per model with a published evaluation, named after it, with `evaluate(request) -> EvaluationPage`."""

import importlib
import pkgutil

from gbm_cds.training.evaluation.page import EvaluationPage
from gbm_cds.training.evaluation.pages.sections.cards import build_recipes_page
from gbm_cds.training.trainers import TrainingRequest


def evaluate(name: str, request: TrainingRequest) -> EvaluationPage:
    if name not in (module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg):
        return build_recipes_page(name, request)
    page: EvaluationPage = importlib.import_module(f"{__name__}.{name}").evaluate(request)
    return page
