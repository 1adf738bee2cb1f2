"""Join the published MRI measurements of TCGA-LGG to their patients' facts, for method C's models.

Usage: python recipes/tcga_radiomics.py DATA/tables TCGA.csv OUT.csv

TCGA.csv is from clinical_cohorts.py. The features are not PyRadiomics', so no model fitted on them can serve. They are
given plain PyRadiomics-style names only so that `gbm-cds evaluate` reads them.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

LOBES = {
    "Frontal": "frontal",
    "Temporal": "temporal",
    "Parietal": "parietal",
    "Occipital": "occipital",
    "Insula": "insular",
}
MIN_ENHANCING_MM3 = 500


def main(data: Path, facts: Path, out: Path) -> None:
    source = pd.read_csv(data / "tcga_radiomics/TCGA_LGG_radiomicFeatures.csv", index_col="ID").drop(columns="Date")
    source = source.apply(pd.to_numeric, errors="coerce").replace([np.inf, -np.inf], np.nan)
    measured = {
        "lobe": source[[f"SPATIAL_{name}" for name in LOBES]].set_axis([*LOBES.values()], axis=1).idxmax(axis=1),
        "enhancement": np.where(source["VOLUME_ET"] >= MIN_ENHANCING_MM3, "yes", "no"),
        "multifocal": np.where(source["TGM_Cog_X_2"].notna(), "yes", "no"),  # a second seed of their growth model
    }
    features = source.dropna(axis=1).add_prefix("original_firstorder_").assign(**measured)
    # With a hospital held out, only 6 deaths would be left to learn from, so the folds are random.
    patients = pd.read_csv(facts, index_col="patient").drop(columns=["lobe", "hospital"])
    patients.join(features, how="inner").to_csv(out, index_label="patient")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
