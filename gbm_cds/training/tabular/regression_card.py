"""The card of a malignancy or velocity model."""

from gbm_cds.models.card import ModelCard
from gbm_cds.prognosis.malignancy import REGRESSION_FILE, MalignancyTarget
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.prognosis.regression import RegressionModel
from gbm_cds.training.evaluation.concordance import ComparablePairs
from gbm_cds.training.tabular.calibration import CalibrationResult, evaluate_metrics
from gbm_cds.training.tabular.cohort import LOWER_GRADE_PATIENTS, TabularCohort
from gbm_cds.training.tabular.holdout import Holdout
from gbm_cds.training.trainers import TrainedModel, TrainingRequest


def compute_linear_predictor(model: RegressionModel, cohort: TabularCohort) -> Floats:
    return model.predict_bounded_linear(cohort.patients)[:, 0]


def package_regression(
    outlook: MalignancyTarget,
    model: RegressionModel,
    holdout: Holdout,
    outcomes: ComparablePairs,
    predicted: Floats,
    calibration: CalibrationResult,
    request: TrainingRequest,
) -> TrainedModel:
    score = "AUC" if model.link == "logit" else "C-index"
    compared = outcomes.compare_with_age(score, predicted, holdout.cohort[holdout.split.tested].ages)
    figures, evidence = evaluate_metrics(compared, calibration, holdout.split.unseen)
    card = ModelCard(
        name=outlook.target.name,
        title=outlook.target.title,
        intended_patients=LOWER_GRADE_PATIENTS,
        preprocessing=f"Inputs: {', '.join(model.design.names) or 'none'}. "
        f"It needs {', '.join(model.design.scope.required)}; another that is unknown counts as average.",
        training_data=request.sources,
        validation=holdout.description,
        performance=figures,
        evidence=evidence,
        limits=(outlook.meaning,),
        settings={"recipe": request.recipe},
    )
    return TrainedModel(card, {REGRESSION_FILE: model.model_dump_json().encode()}, left_out=holdout.cohort.left_out)
