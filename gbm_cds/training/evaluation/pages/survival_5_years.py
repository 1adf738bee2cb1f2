"""Method C's evaluation: its six Cox models on one 75/25 split, by time-dependent AUC over ten years."""

from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import train_test_split

from gbm_cds.prognosis.predictions import Floats
from gbm_cds.prognosis.survival_curve import POSTOPERATIVE, POSTOPERATIVE_RADIOMICS, VARIANTS
from gbm_cds.training.evaluation import survival_plots
from gbm_cds.training.evaluation.concordance import ComparablePairs
from gbm_cds.training.evaluation.page import EvaluationPage, PageSection, format_metric
from gbm_cds.training.evaluation.pages.sections.exclusions import build_exclusions_section
from gbm_cds.training.evaluation.pages.sections.predictions import plot_roc_and_calibration
from gbm_cds.training.evaluation.pages.sections.published import get_published_metrics
from gbm_cds.training.evaluation.riskset import DYNAMIC_C_INDEX, compute_riskset_metric
from gbm_cds.training.tabular.calibration import is_paper_recipe
from gbm_cds.training.tabular.cohort import TabularCohort
from gbm_cds.training.tabular.cox_fit import FeatureReduction
from gbm_cds.training.tabular.features import add_radiomic_features
from gbm_cds.training.tabular.holdout import exclude_test_rows
from gbm_cds.training.tabular.survival_curves import (
    build_death_predictions,
    compute_risk_score,
    predict_cumulative_hazards,
    read_variant_cohort,
)
from gbm_cds.training.trainers import TrainingRequest

TEST_FRACTION = 0.25
SCORES = ("Incident/dynamic, training", "Incident/dynamic, test", "Harrell's, test")


def evaluate(request: TrainingRequest) -> EvaluationPage:
    paper, cohort = is_paper_recipe(request.recipe), read_variant_cohort(request.table, request.site, POSTOPERATIVE)
    cohort, features = add_radiomic_features(exclude_test_rows(cohort), request)
    cohort.require_counts({"deaths": cohort.dead.sum(), "survivors": (~cohort.dead).sum()}, "learn from")
    sides = train_test_split(
        np.arange(len(cohort)), test_size=TEST_FRACTION, stratify=cohort.dead, random_state=request.seed
    )
    train, test = (cohort[side] for side in sides)
    reduction = FeatureReduction(train, features, paper, request.seed)
    variants = [variant for variant in VARIANTS if features or not variant.radiomics]
    titles = {variant: f"({variant.letter}) {variant.title}" for variant in VARIANTS}
    models = {titles[variant]: reduction.fit(variant) for variant in request.track(variants, "Fits")}
    markers = {
        title: [compute_risk_score(predict_cumulative_hazards(cox, side)) for side in (train, test)]
        for title, cox in models.items()
    } | {"age alone": [train.ages, test.ages]}
    rows = [(title, *_format_scores(train, test, markers[title])) for title in request.track([*markers], "Bootstraps")]
    scores = {title: cells for title, *cells in rows}
    in_paper = {
        titles[variant]: get_published_metrics(variant.name).figures.get(DYNAMIC_C_INDEX, "") for variant in VARIANTS
    }
    beside = [
        (title, *scores.get(title, ["needs radiomics", "", ""]), in_paper.get(title, "")) for title in in_paper | scores
    ]
    basis = get_published_metrics(POSTOPERATIVE_RADIOMICS.name).basis
    predicted = {
        title: build_death_predictions(predict_cumulative_hazards(cox, test), test) for title, cox in models.items()
    }
    ratios = [
        (title, term, "{:.2f} ({:.2f} to {:.2f})".format(*ratio))
        for title, cox in models.items()
        for term, ratio in cox.hazard_ratios.items()
    ]
    return EvaluationPage(
        "Survival in grade 2 or 3 glioma: the Cox models",
        [
            f"Trained on {len(train)} patients ({train.dead.sum()} deaths), tested on {len(test)} ({test.dead.sum()}).",
            *(
                f"{title}: test C-index {dynamic} incident/dynamic, {harrell} Harrell's"
                for title, _, dynamic, harrell in rows
            ),
        ],
        [
            PageSection(
                "C-index",
                "With 95% intervals from 1,000 bootstrap samples. The split is random, so it puts no model in service; "
                f"the card that `gbm-cds train` writes holds that evidence. {basis}",
                [("Model", *SCORES, "Published: incident/dynamic, test"), *beside],
            ),
            *plot_roc_and_calibration(
                {title: predictions for title, predictions in predicted.items() if predictions}, "Of the test patients."
            ),
            PageSection("Time-dependent AUC", picture=survival_plots.plot_auc_over_time(markers, train, test)),
            PageSection(
                "Hazard ratios",
                "Of the inputs that stepwise AIC kept. The intervals don't allow for that choice.",
                [("Model", "Term", "Hazard ratio (95% CI)"), *ratios],
            ),
            *survival_plots.plot_kaplan_meier(cohort),
            *survival_plots.plot_reduction_steps(reduction),
            build_exclusions_section({"Patients": cohort.left_out}),
        ],
    )


def _format_scores(train: TabularCohort, test: TabularCohort, markers: Sequence[Floats]) -> list[str]:
    figures = [
        compute_riskset_metric("", marker, side.get_numeric_column("survival_days"), side.dead)
        for side, marker in zip((train, test), markers, strict=True)
    ]
    figures.append(
        ComparablePairs.from_deaths(test.get_numeric_column("survival_days"), test.dead).compute_metric("", markers[1])
    )
    return [format_metric(figure) for figure in figures]
