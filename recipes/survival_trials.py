"""Score the candidate survival models that use MRI measurements or start at progression, by the evidence rule.

Usage: python -m recipes.survival_trials DATA/tables

Each is a Cox model with fixed inputs, fitted at one hospital and tested at others. It prints the figures of
docs/prognosis.md, and installs nothing.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, KaplanMeierFitter

from gbm_cds.training.evaluation.concordance import ComparablePairs
from gbm_cds.training.evaluation.evidence import evaluate_evidence
from gbm_cds.training.evaluation.page import format_metric
from recipes import clinical_cohorts
from recipes.doc_tables import format_table

LANDMARK_DAYS = 120  # by when radiotherapy has usually ended
HEADER = ("Candidate", "Test patients", "C-index (95% CI)", "Without the new input", "Gain", "Evidence rule")


def encode_inputs(table: pd.DataFrame, **columns: pd.Series) -> pd.DataFrame:
    """Return the IDH-wildtype rows of `table` that have `columns`. An unknown MGMT lies between the known values."""
    mgmt = table.reindex(columns=["mgmt"])["mgmt"].astype(str).str.lower().map({"methylated": 1, "unmethylated": 0})
    encoded = table[["age", "survival_days", "dead"]].astype(float).assign(mgmt=mgmt.fillna(0.4), **columns)
    return encoded[table["idh"].str.lower().isin(["wt", "wildtype"])].dropna().query("survival_days > 0")


def score_candidate(title: str, training: pd.DataFrame, test: pd.DataFrame, new_input: str) -> tuple[object, ...]:
    full, reduced = (
        CoxPHFitter().fit(table, "survival_days", "dead") for table in (training, training.drop(columns=new_input))
    )
    risk, reduced_risk = (model.predict_log_partial_hazard(test).to_numpy() for model in (full, reduced))
    pairs = ComparablePairs.from_deaths(test["survival_days"].to_numpy(), test["dead"].to_numpy(bool))
    score, baseline, gain = pairs.compare_with_age("C-index", risk, reduced_risk)
    slope = CoxPHFitter().fit(test[["survival_days", "dead"]].assign(risk=risk), "survival_days", "dead").params_.item()
    observed = KaplanMeierFitter().fit(test["survival_days"], test["dead"]).predict(365)
    gap = full.predict_survival_function(test, times=[365]).to_numpy().mean() - observed
    evidence = evaluate_evidence(score, baseline, slope, gap, unseen=True)
    verdict = "Passed" if evidence.passed else evidence.reason.removeprefix("The evidence falls short: ").capitalize()
    return title, len(test), format_metric(score), f"{baseline.value:.3f}", format_metric(gain), verdict


def read_log_volumes(path: Path, index: str, column: str) -> pd.Series:
    return np.log1p(pd.read_csv(path, index_col=index)[column].fillna(0) / 1000)


def restart_at(table: pd.DataFrame, start_days: pd.Series) -> pd.DataFrame:
    return table.assign(survival_days=table["survival_days"] - start_days.reindex(table.index))


def encode_landmark(table: pd.DataFrame, scans: pd.DataFrame) -> pd.DataFrame:
    """`scans` has `patient_id`, `day` and `volume_mm3`. Survival runs from the first scan past the landmark."""
    first = scans.dropna().query("day >= @LANDMARK_DAYS").sort_values("day").groupby("patient_id").first()
    return encode_inputs(restart_at(table, first["day"]), volume=np.log1p(first["volume_mm3"] / 1000))


def main(data: Path) -> None:
    tcga, upenn = clinical_cohorts.read_tcga(data), clinical_cohorts.read_upenn(data)
    missouri, bern = clinical_cohorts.read_missouri(data), clinical_cohorts.read_bern(data)
    glioblastoma = tcga[tcga["grade"] == "4"]
    workbook = pd.read_excel(data / clinical_cohorts.MISSOURI_WORKBOOK, "MU Glioma Post", index_col="Patient_ID")

    upenn_volumes = read_log_volumes(data / "upenn_radiomics/morphology.csv", "SubjectID", "ET_Volumetric_Volume")
    tcga_volumes = read_log_volumes(data / "tcga_radiomics/TCGA_GBM_radiomicFeatures.csv", "ID", "VOLUME_ET")
    preoperative = (encode_inputs(upenn, volume=upenn_volumes), encode_inputs(glioblastoma, volume=tcga_volumes))

    outcomes = pd.read_csv(data / "tcga_cdr/tcga_cdr_gbm_lgg.csv", index_col="bcr_patient_barcode")
    progression = [
        encode_inputs(restart_at(table, days), interval=np.log(days.where(days > 0)))
        for table, raw_days in (
            (glioblastoma, outcomes["new_tumor_event_dx_days_to"]),
            (missouri, workbook["Time to First Progression (Days)"]),
        )
        for days in [pd.to_numeric(raw_days, errors="coerce")]
    ]

    scan_days = workbook.filter(like="Timepoint_").apply(pd.to_numeric, errors="coerce").set_axis(range(1, 7), axis=1)
    missouri_scans = pd.read_csv(data / "mu_glioma_post/volumes.csv").join(
        scan_days.stack().rename("day"), on=["patient_id", "timepoint"]
    )
    bern_scans = pd.read_csv(data / "lumiere/volumes.csv")
    bern_scans["day"] = 7 * bern_scans["source"].str.extract(r"week-(\d+)")[0].astype(int)
    landmark = [
        encode_landmark(table, scans[["patient_id", "day"]].assign(volume_mm3=scans[column]))
        for table, scans, column in ((missouri, missouri_scans, "et"), (bern, bern_scans, "hd_enh"))
    ]

    rows = (
        score_candidate("Enhancing volume before surgery: UPenn, tested on TCGA", *preoperative, "volume"),
        score_candidate("From progression, with the time to it: TCGA, tested on Missouri", *progression, "interval"),
        score_candidate("From a follow-up, with its enhancing volume: Missouri, tested on Bern", *landmark, "volume"),
    )
    print(format_table(HEADER, rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
