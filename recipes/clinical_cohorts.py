"""Lay out the public clinical tables as `gbm-cds train` and `gbm-cds evaluate` take them.

Usage: python recipes/clinical_cohorts.py DATA/tables OUT

tcga.csv          every TCGA glioma, by hospital, with method A's research assays
glioblastoma.csv  TCGA, UCSF and UPenn, for long_survival_clinical
glioblastoma_curve.csv  the same, with Missouri, Bern and Valladolid to test on, for survival_glioblastoma
lower_grade.csv   TCGA to train on and CGGA to test on, for the survival curves

Every patient is written; `rules/eligibility.toml` decides whom a model learns from.
Each table has a `.credit.json` beside it, for `train --credit`.
"""

import json
import sys
from pathlib import Path

import pandas as pd

SOURCES = {
    "TCGA": {
        "name": "TCGA-GBM and TCGA-LGG",
        "credit": "The TCGA Research Network; Ceccarelli et al., Cell 164:550 (2016); Liu et al., Cell 173:400 (2018)",
        "terms": "TCGA open-access tier, with acknowledgement; no separate licence for the supplements is established",
    },
    "UCSF": {
        "name": "UCSF-PDGM",
        "credit": "Calabrese et al., Radiology: AI 4:e220058 (2022); doi:10.7937/tcia.bdgf-8v37",
        "terms": "CC BY 4.0",
    },
    "UPenn": {
        "name": "UPenn-GBM",
        "credit": "Bakas et al., Scientific Data 9:453 (2022); doi:10.7937/TCIA.709X-DN49",
        "terms": "CC BY 4.0",
    },
    "Missouri": {
        "name": "MU-Glioma-Post (for testing only)",
        "credit": "University of Missouri; The Cancer Imaging Archive",
        "terms": "believed CC BY 4.0",
    },
    "Bern": {
        "name": "LUMIERE (for testing only)",
        "credit": "Suter et al., Scientific Data 9:768 (2022)",
        "terms": "non-commercial use, with citation",
    },
    "Valladolid": {
        "name": "RHUH-GBM (for testing only)",
        "credit": "Cepeda et al., Data in Brief (2023); The Cancer Imaging Archive",
        "terms": "believed CC BY 4.0",
    },
    "CGGA": {
        "name": "CGGA mRNAseq_693 (for testing only)",
        "credit": "Zhao et al., Genomics Proteomics Bioinformatics 19:1 (2021)",
        "terms": "freely available from cgga.org.cn; no licence is established",
    },
}
PAN_GLIOMA_COLUMNS = {
    "IDH.status": "idh",
    "MGMT.promoter.status": "mgmt",
    "X1p.19q.codeletion": "codeletion_1p19q",
    "TERT.promoter.status": "tert",
    "BRAF.V600E.status": "braf_v600e",
    "Transcriptome.Subtype": "transcriptome_subtype",
    "Pan.Glioma.RNA.Expression.Cluster": "rna_cluster",
    "Pan.Glioma.DNA.Methylation.Cluster": "methylation_cluster",
    "Supervised.DNA.Methylation.Cluster": "supervised_methylation_cluster",
    "Random.Forest.Sturm.Cluster": "sturm_cluster",
    "Mutation.Count": "mutation_count",
    "Percent.aneuploidy": "percent_aneuploidy",
}
# TCGA spells some hospitals in several ways, and a hospital must stay on one side of a split.
HOSPITAL_SPELLINGS = {
    "MD Anderson.*": "MD Anderson",
    "Case Western.*|St. Joseph's.*": "Case Western and St Joseph's",
    "University of California San Francisco": "UCSF",
    "University of North Carolina": "UNC",
    "Milan.*": "Fondazione-Besta",
}
# A score taken later reflects how treatment went, and so leaks the outcome.
KARNOFSKY_TIMINGS = ("Pre-Operative", "Pre-Adjuvant Therapy")
UCSF_REPEAT_EXAMS = [f"UCSF-PDGM-{number}" for number in (138, 175, 181, 278, 289, 315)]
MISSOURI_WORKBOOK = "mu_glioma_post/MU-Glioma-Post_ClinicalData-July2025.xlsx"
# Each has the sex, age and outcome, or the volumes, of a patient with a lower number.
MISSOURI_DUPLICATES = (10, 32, 38, 62, 64, 110, 117, 121, 132, 204, 238, 250, 251, 252, 254, 256, 258, 267, 274)


def read_tcga(data: Path) -> pd.DataFrame:
    outcomes = pd.read_csv(data / "tcga_cdr/tcga_cdr_gbm_lgg.csv", index_col="bcr_patient_barcode")
    assays = pd.read_csv(data / "tcga_panglioma/ceccarelli2016_table_s1.csv", index_col="patient")
    forms = pd.concat(
        pd.read_csv(path, sep="\t", skiprows=[1, 2], index_col="bcr_patient_barcode")
        for path in sorted(data.glob("tcga_*_clinical/*.txt"))
    )
    glioblastoma = outcomes["type"] == "GBM"
    karnofsky = pd.to_numeric(forms["karnofsky_score"], errors="coerce")
    table = pd.DataFrame(
        {
            "hospital": assays["Tissue.source.site"].str.strip().replace(HOSPITAL_SPELLINGS, regex=True),
            "age": outcomes["age_at_initial_pathologic_diagnosis"],
            "sex": outcomes["gender"],
            "diagnosis": outcomes["histological_type"].mask(glioblastoma, "glioblastoma"),
            "grade": outcomes["histological_grade"].mask(glioblastoma, "G4").str.extract(r"G(\d)")[0],
            "karnofsky": karnofsky.where(forms["performance_status_timing"].isin(KARNOFSKY_TIMINGS) & (karnofsky > 0)),
            "side": forms["laterality"].str.extract("(Left|Right|Midline)")[0],
            "lobe": forms["tumor_site"].str.extract(r"(\w+) Lobe")[0],
            "chr7_gain_10_loss": assays["Chr.7.gain.Chr.10.loss"].map(
                {"Gain chr 7 & loss chr 10": "yes", "No combined CNA": "no"}
            ),
            **{name: assays[column] for column, name in PAN_GLIOMA_COLUMNS.items()},
            "survival_days": outcomes["OS.time"],
            "dead": outcomes["OS"],
        }
    )
    treated_before = forms["history_neoadjuvant_treatment"].str.startswith("Yes")
    first_diagnosis = forms.index[~treated_before & (forms["history_lgg_dx_of_brain_tissue"] != "YES")]
    return table.loc[first_diagnosis].query("survival_days >= 0")


def read_ucsf(data: Path) -> pd.DataFrame:
    source = pd.read_csv(data / "ucsf_pdgm/UCSF-PDGM-metadata_v2.csv", index_col="ID").drop(UCSF_REPEAT_EXAMS)
    return pd.DataFrame(
        {
            "hospital": "UCSF",
            "age": source["Age at MRI"],
            "sex": source["Sex"],
            "diagnosis": source["Final pathologic diagnosis (WHO 2021)"],
            "grade": source["WHO CNS Grade"],
            "mgmt": source["MGMT status"].replace({"positive": "methylated", "negative": "unmethylated"}),
            "resection": source["EOR"],
            "survival_days": source["OS"],
            "dead": source["1-dead 0-alive"],
        }
    )


def read_upenn(data: Path) -> pd.DataFrame:
    source = pd.read_csv(data / "upenn_gbm/UPENN-GBM_clinical_info_v2.1.csv", index_col="ID", na_values="Not Available")
    source = source[source.index.str.endswith("_11")]  # the others are follow-up scans
    to_death = source["Survival_from_surgery_days_UPDATED"]
    return pd.DataFrame(
        {
            "hospital": "UPenn",
            "age": source["Age_at_scan_years"],
            "sex": source["Gender"],
            "diagnosis": "glioblastoma",
            "grade": 4,
            "idh": source["IDH1"],
            "mgmt": source["MGMT"],
            "karnofsky": source["KPS"],
            "resection": source["GTR_over90percent"].map({"Y": "gross_total", "N": "subtotal"}),
            "survival_days": to_death.fillna(source["Survival_Censor"]),
            "dead": to_death.notna().astype(int),
        }
    )


def read_cgga(data: Path) -> pd.DataFrame:
    source = pd.read_csv(data / "cgga_693/CGGA.mRNAseq_693_clinical.20200506.txt", sep="\t", index_col="CGGA_ID")
    source = source[source["PRS_type"] == "Primary"]
    return pd.DataFrame(
        {
            "hospital": "CGGA",
            "split": "test",
            "age": source["Age"],
            "sex": source["Gender"],
            "diagnosis": source["Histology"]
            .replace({"AA": "A", "AO": "O", "AOA": "OA"})
            .map({"A": "astrocytoma", "O": "oligodendroglioma", "OA": "oligoastrocytoma", "GBM": "glioblastoma"}),
            "grade": source["Grade"],
            "idh": source["IDH_mutation_status"],
            "codeletion_1p19q": source["1p19q_codeletion_status"],
            "survival_days": source["OS"],
            "dead": source["Censor (alive=0; dead=1)"],
        }
    )


def read_missouri(data: Path) -> pd.DataFrame:
    """The table has no date of last contact, so a living patient is censored at the last recorded event."""
    source = pd.read_excel(data / MISSOURI_WORKBOOK, sheet_name="MU Glioma Post", index_col="Patient_ID")
    is_duplicate = source.index.str[-4:].astype(int).isin(MISSOURI_DUPLICATES)
    source = source[~is_duplicate & (source["Previous Brain Tumor"] == "No") & (source["Primary Diagnosis"] == "GBM")]
    event_days = source.filter(regex=r"(?i)days from d\w+ to").apply(pd.to_numeric, errors="coerce")
    dead = source["Overall Survival (Death)"]
    death_days = event_days["Number of days from Diagnosis to death (Days)"]
    return pd.DataFrame(
        {
            "hospital": "Missouri",
            "split": "test",
            "age": source["Age at diagnosis"],
            "sex": source["Sex at Birth"],
            "diagnosis": "glioblastoma",
            "grade": 4,
            "idh": source["IDH1 mutation"].map({0: "wildtype", 1: "mutant"}),
            "mgmt": source["MGMT methylation"].map({0: "unmethylated", 1: "methylated"}),
            "survival_days": death_days.where(dead == 1, event_days.max(axis=1)),
            "dead": dead,
        }
    )


def read_bern(data: Path) -> pd.DataFrame:
    """The table has no censoring flag, so each recorded survival counts as a death."""
    source = pd.read_csv(data / "lumiere/patients.csv", index_col="patient_id", na_values="na")
    return pd.DataFrame(
        {
            "hospital": "Bern",
            "split": "test",
            "age": source["age"],
            "sex": source["sex"],
            "diagnosis": "glioblastoma",
            "grade": 4,
            "idh": source["idh"].map({"WT": "wildtype", "R132H mut": "mutant"}),
            "mgmt": source["mgmt"].replace({"not methylated": "unmethylated"}),
            "survival_days": 7 * source["survival_weeks"],
            "dead": 1,
        }
    )


def read_valladolid(data: Path) -> pd.DataFrame:
    source = pd.read_csv(data / "rhuh/RHUH-GBM.csv").drop_duplicates("Patient ID").set_index("Patient ID")
    source.columns = source.columns.str.partition(" =").get_level_values(0)
    source = source[source["Previous treatment"] == "no"]
    return pd.DataFrame(
        {
            "hospital": "Valladolid",
            "split": "test",
            "age": source["Age"],
            "sex": source["Sex"],
            "diagnosis": "glioblastoma",
            "grade": 4,
            "idh": source["IDH status"].map({"wt": "wildtype", "mut": "mutant"}),
            "karnofsky": source["Preoperative KPS"],
            "resection": "gross_total",  # all are over 95%, and UPenn's gross total begins at 90%
            "survival_days": source["Overall survival [OS] (days)"],
            "dead": (source["Right Censored"] == "no").astype(int),
        }
    )


def main(data: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    atlas = read_tcga(data)
    # UCSF also gave patients to TCGA; they go with UCSF, so that leaving it out leaves the hospital out.
    pooled = atlas.assign(hospital=atlas["hospital"].where(atlas["hospital"] == "UCSF", "TCGA"))
    glioblastoma = {"TCGA": pooled, "UCSF": read_ucsf(data), "UPenn": read_upenn(data)}
    external = {"Missouri": read_missouri(data), "Bern": read_bern(data), "Valladolid": read_valladolid(data)}
    tables = {
        "tcga": {"TCGA": atlas},
        "glioblastoma": glioblastoma,
        "glioblastoma_curve": glioblastoma | external,
        "lower_grade": {"TCGA": atlas, "CGGA": read_cgga(data)},
    }
    for name, parts in tables.items():
        pd.concat(parts.values()).to_csv(out / f"{name}.csv", index_label="patient")
        (out / f"{name}.credit.json").write_text(json.dumps([SOURCES[source] for source in parts]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
