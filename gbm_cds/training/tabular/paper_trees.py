"""Method A's XGBoost as published."""

import numpy as np
import pandas as pd
import xgboost

from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.prognosis.boosted_trees import BoostedTreesModel, build_data_frame
from gbm_cds.spreadsheets.cells import is_blank
from gbm_cds.training.tabular.cohort import BoolArray, TabularCohort
from gbm_cds.training.tabular.scopes import compute_scope
from gbm_cds.training.tabular.survival_classes import get_long_survival_labels, require_both_classes

SETTINGS = {
    "objective": "binary:logistic",
    "eta": 0.1,
    "gamma": 0.5,
    "max_depth": 6,
    "subsample": 0.6,
    "min_child_weight": 2,
    "lambda": 1,
    "nthread": 1,
}
ROUNDS = 100  # the paper gives none; this is XGBClassifier's default
MEMBERS = 20
FACTS = ("age", "sex", "diagnosis", "grade", "mgmt", "chr7_gain_10_loss", "tert", "braf_v600e")
# The other seven of the paper's 15 inputs. No hospital's feed carries them.
ASSAY_CLASSES = (
    "transcriptome_subtype",
    "rna_cluster",
    "methylation_cluster",
    "supervised_methylation_cluster",
    "sturm_cluster",
)
ASSAY_AMOUNTS = ("mutation_count", "percent_aneuploidy")
LEVELS = {name: FACT_DEFINITIONS[name].choices for name in FACTS}


def build_input_frame(cohort: TabularCohort) -> pd.DataFrame:
    """Those of the 15 that the table has."""
    frame = build_data_frame(cohort.patients, LEVELS)
    for name in ASSAY_CLASSES:
        frame[name] = pd.Categorical([None if is_blank(text) else str(text) for text in cohort.get_text_column(name)])
    for name in ASSAY_AMOUNTS:
        frame[name] = cohort.get_numeric_column(name)
    return frame.dropna(axis="columns", how="all")


def train_booster(inputs: pd.DataFrame, long: BoolArray, seed: int) -> xgboost.Booster:
    return xgboost.train(SETTINGS | {"seed": seed}, xgboost.DMatrix(inputs, long, enable_categorical=True), ROUNDS)


def fit_trees(cohort: TabularCohort, seed: int) -> BoostedTreesModel:
    """On the facts alone, since a model must be trained with the inputs that it will get."""
    require_both_classes(cohort, "learn from")
    levels = {name: LEVELS[name] for name in FACTS if len(cohort.filter_by_known_facts(name))}
    inputs, long = build_data_frame(cohort.patients, levels), get_long_survival_labels(cohort)
    bags = [np.arange(len(cohort)), *np.random.default_rng(seed).integers(len(cohort), size=(MEMBERS, len(cohort)))]
    return BoostedTreesModel(
        scope=compute_scope(cohort.patients, required=("age",), numbers=[name for name in levels if not levels[name]]),
        levels=levels,
        boosters=tuple(train_booster(inputs.iloc[bag], long[bag], seed).save_raw("json").decode() for bag in bags),
    )
