"""Method A's evaluation of its clinical model: Monte Carlo splits, subgroups, and what the trees learnt."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xgboost
from sklearn.model_selection import StratifiedShuffleSplit, train_test_split

from gbm_cds.domain.formatting import get_fact_title
from gbm_cds.prognosis.long_survival import LONG_SURVIVAL_TARGET
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.evaluation import tree_plots
from gbm_cds.training.evaluation.concordance import ComparablePairs, compute_auc
from gbm_cds.training.evaluation.held_out import HeldOutPredictions
from gbm_cds.training.evaluation.page import EvaluationPage, PageSection, format_metric
from gbm_cds.training.evaluation.pages.sections.exclusions import build_exclusions_section
from gbm_cds.training.evaluation.pages.sections.predictions import plot_roc_and_calibration
from gbm_cds.training.evaluation.pages.sections.published import get_published_metrics
from gbm_cds.training.tabular.calibration import is_paper_recipe
from gbm_cds.training.tabular.cohort import BoolArray
from gbm_cds.training.tabular.holdout import exclude_test_rows
from gbm_cds.training.tabular.paper_trees import build_input_frame, train_booster
from gbm_cds.training.tabular.survival_classes import OUTCOME, get_long_survival_labels, read_long_and_short_survivors
from gbm_cds.training.trainers import TrainingRequest

SPLITS, HELD_OUT_FRACTION = 10, 0.2
MIN_PATIENTS_PER_CLASS = 15  # so that a tenth holds both classes
SUBGROUPS = (("sex", "female"), ("sex", "male"), ("mgmt", "methylated"), ("mgmt", "unmethylated"))
SCORES = ("Validation AUC", "Validation accuracy", "Test AUC", "Test accuracy", "Test AUC, age alone")
PAPER = get_published_metrics(LONG_SURVIVAL_TARGET.name)


def evaluate(request: TrainingRequest) -> EvaluationPage:
    is_paper_recipe(request.recipe)
    cohort = exclude_test_rows(read_long_and_short_survivors(request.table, request.site))
    inputs, long = build_input_frame(cohort), get_long_survival_labels(cohort)
    cohort.require_counts(
        {"long survivors": long.sum(), "short survivors": (~long).sum()}, "split", MIN_PATIENTS_PER_CLASS
    )
    booster, (scores, probabilities) = (
        train_booster(inputs, long, request.seed),
        _run_monte_carlo_splits(inputs, long, request.seed),
    )
    tested = ~np.isnan(probabilities)
    held_out = HeldOutPredictions(OUTCOME, probabilities[tested], long[tested], -cohort.ages[tested])
    pooled = ComparablePairs.from_values(long[tested]).compare_with_age(
        "AUC", probabilities[tested], -cohort.ages[tested]
    )
    means = dict(zip(SCORES, _format_means(scores), strict=True))
    return EvaluationPage(
        "Long against short survival: the published XGBoost",
        [
            f"{long.sum()} long and {(~long).sum()} short survivors; {inputs.shape[1]} of the paper's 15 inputs.",
            f"Test AUC {means['Test AUC']}, and by age alone {means['Test AUC, age alone']}: "
            f"mean ± standard deviation over {SPLITS} splits.",
            "This is the paper's XGBoost. `gbm-cds train` fits a plainer model, and scores it on its card.",
        ],
        [
            PageSection(
                "Monte Carlo splits",
                "80/10/10, stratified. The splits overlap and mix hospitals, so they put no model in service; "
                f"the card that `gbm-cds train` writes holds that evidence. {PAPER.basis}",
                [
                    ("Split", *SCORES),
                    *((number, *(f"{score:.3f}" for score in row)) for number, row in enumerate(scores, 1)),
                    ("Mean", *means.values()),
                    ("Published mean", *(PAPER.figures.get(name, "") for name in SCORES)),
                ],
            ),
            PageSection(
                "Pooled",
                "Each patient's mean prediction, over the splits that held them out.",
                [
                    ("Figure", "Value (95% CI)", "Patients"),
                    *((metric.name, format_metric(metric), metric.patients) for metric in pooled),
                ],
            ),
            *plot_roc_and_calibration({"the published XGBoost": held_out}, "Of the pooled predictions."),
            PageSection(
                "Subgroups",
                "The model is trained again within each.",
                [
                    ("Subgroup", "Long", "Short", *SCORES[2:], "Published AUC"),
                    *_score_subgroups(inputs, long, request.seed),
                ],
            ),
            *tree_plots.plot_explanations(booster, inputs, long),
            build_exclusions_section({"Patients": cohort.left_out}),
        ],
    )


def _run_monte_carlo_splits(inputs: pd.DataFrame, long: BoolArray, seed: int) -> tuple[Floats, Floats]:
    """Splits by `SCORES`, none if a class is too small; and each patient's mean held-out prediction, or NaN."""
    scores, sums, counts = [], np.zeros(len(long)), np.zeros(len(long))
    if min(long.sum(), (~long).sum()) >= MIN_PATIENTS_PER_CLASS:
        for train, rest in StratifiedShuffleSplit(SPLITS, test_size=HELD_OUT_FRACTION, random_state=seed).split(
            inputs, long
        ):
            booster = train_booster(inputs.iloc[train], long[train], seed)
            probabilities = booster.predict(xgboost.DMatrix(inputs, enable_categorical=True))
            sums[rest] += probabilities[rest]
            counts[rest] += 1
            validation, test = train_test_split(rest, test_size=0.5, stratify=long[rest], random_state=seed)
            row = []
            for part in (validation, test):
                row += [
                    compute_auc(probabilities[part], long[part]),
                    np.mean((probabilities[part] >= 0.5) == long[part]),
                ]
            scores.append([*row, compute_auc(-inputs["age"].iloc[test].to_numpy(float), long[test])])
    return np.array(scores), sums / np.where(counts, counts, np.nan)


def _format_means(scores: Floats) -> list[str]:
    if not len(scores):
        return ["too few patients"] * len(SCORES)
    return [f"{column.mean():.3f} ± {column.std(ddof=1):.3f}" for column in scores.T]


def _score_subgroups(inputs: pd.DataFrame, long: BoolArray, seed: int) -> Iterator[Sequence[object]]:
    for name, level in SUBGROUPS:
        if name in inputs:
            within = (inputs[name] == level).to_numpy()
            means = _format_means(_run_monte_carlo_splits(inputs[within], long[within], seed)[0])
            title = f"{get_fact_title(name)} {level}"
            yield title, long[within].sum(), (~long[within]).sum(), *means[2:], PAPER.figures[title]
