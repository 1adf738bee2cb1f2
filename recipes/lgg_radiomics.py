"""Join the outlined TCGA-LGG scans to their patients' facts, for the survival models that use radiomics.

Usage: python recipes/lgg_radiomics.py COHORT.csv TCGA.csv OUT.csv

COHORT.csv is from mri_cohort.py, and TCGA.csv from clinical_cohorts.py.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from gbm_cds.domain.sequences import SEQUENCES
from gbm_cds.mri.measurement.radiomics import extract_directory_features


def extract_file_features(files: dict[str, Path]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as directory:
        for name, path in files.items():
            Path(directory, name + "".join(path.suffixes)).symlink_to(path.resolve())
        return extract_directory_features(Path(directory))


def main(cohort: Path, facts: Path, out: Path) -> None:
    scans = pd.read_csv(cohort, index_col="patient").query("cohort == 'TCGA-LGG'")[[*SEQUENCES, "seg"]]
    features = {
        patient: extract_file_features({name: cohort.parent / path for name, path in row.dropna().items()})
        for patient, row in scans.iterrows()
    }
    joined = pd.read_csv(facts, index_col="patient").join(pd.DataFrame.from_dict(features, "index"), how="inner")
    joined.to_csv(out, index_label="patient")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
