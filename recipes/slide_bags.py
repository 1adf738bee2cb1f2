"""Score the attention model on whole-slide bags by method A's protocol, beside its clinical model and their fusion.

Usage: python -m recipes.slide_bags DATA

Ten Monte Carlo splits of the patients, 80/10/10, stratified. The validation tenth chooses when training stops.
The bags hold another group's encoder's features, so no model is kept.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedShuffleSplit, train_test_split

from gbm_cds.config.site import Site
from gbm_cds.training.evaluation.pages.long_survival_clinical import HELD_OUT_FRACTION, SPLITS
from gbm_cds.training.slide.attention_training import ATTENTION_SETTINGS, fit_attention
from gbm_cds.training.slide.cohort import SlideCase
from gbm_cds.training.slide.validation import get_labels
from gbm_cds.training.tabular.paper_trees import build_input_frame, train_booster
from gbm_cds.training.tabular.survival_classes import get_long_survival_labels, read_long_and_short_survivors
from recipes.clinical_cohorts import read_tcga

SEED = 0
PUBLISHED = {"slide": "0.605", "clinical": "0.715", "fusion": "0.746", "age alone": ""}


def load_cohort(data: Path) -> tuple[list[SlideCase], pd.DataFrame]:
    """All of a patient's slides form one bag."""
    index, regions = pd.read_csv(data / "slides/tcga_bags/index.csv"), np.load(data / "slides/tcga_bags/regions.npy")
    bags = {
        patient: np.concatenate([regions[row.first_row :][: row.n_regions] for row in slides.itertuples()])
        for patient, slides in index.groupby("patient")
    }
    patients = read_tcga(data / "tables")
    with tempfile.TemporaryDirectory() as directory:
        patients[patients.index.isin(bags)].to_csv(table := Path(directory) / "patients.csv", index_label="patient")
        cohort = read_long_and_short_survivors(table, Site())
    labelled = zip(cohort.get_text_column("patient"), get_long_survival_labels(cohort), strict=True)
    return [SlideCase(name, {}, long, bags[name][:, None], np.empty(0)) for name, long in labelled], build_input_frame(
        cohort
    )


def score_splits(cases: list[SlideCase], inputs: pd.DataFrame) -> Iterator[dict[str, float]]:
    long = get_labels(cases)
    for train, rest in StratifiedShuffleSplit(SPLITS, test_size=HELD_OUT_FRACTION, random_state=SEED).split(long, long):
        validation, test = train_test_split(rest, test_size=0.5, stratify=long[rest], random_state=SEED)
        stops = fit_attention([cases[row] for row in train], ATTENTION_SETTINGS.steps, SEED)
        losses = [log_loss(long[validation], [stop.score_case(cases[row]) for row in validation]) for stop in stops]
        slide = np.array([stops[np.argmin(losses)].score_case(cases[row]) for row in test])
        tested = xgboost.DMatrix(inputs.iloc[test], enable_categorical=True)
        clinical = train_booster(inputs.iloc[train], long[train], SEED).predict(tested)
        probabilities = {"slide": slide, "clinical": clinical, "fusion": (slide + clinical) / 2}
        yield {
            **{f"{name} AUC": roc_auc_score(long[test], probability) for name, probability in probabilities.items()},
            **{
                f"{name} accuracy": np.mean((probability >= 0.5) == long[test])
                for name, probability in probabilities.items()
            },
            "age alone AUC": roc_auc_score(long[test], -inputs["age"].iloc[test]),
        }


def main(data: Path) -> None:
    cases, inputs = load_cohort(data)
    long = get_labels(cases)
    print(f"{long.sum()} long and {(~long).sum()} short survivors; {inputs.shape[1]} clinical inputs.", flush=True)
    scores = pd.DataFrame(score_splits(cases, inputs), index=range(1, SPLITS + 1))
    print(scores.round(3).to_string(), "\n\n| Model | Test AUC | Accuracy | Published AUC |\n|---|---|---|---|")
    means = {name: f"{column.mean():.3f} ± {column.std():.3f}" for name, column in scores.items()}
    for name, published in PUBLISHED.items():
        print(f"| {name} | {means[f'{name} AUC']} | {means.get(f'{name} accuracy', '')} | {published} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
