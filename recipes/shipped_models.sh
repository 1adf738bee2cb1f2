#!/bin/sh
# Train every shipped model from the public data, and copy each into the package with its card.
# Usage, from the repository's root: recipes/shipped_models.sh DATA WORK BRATS2023
set -eu
work=$2
python recipes/clinical_cohorts.py "$1/tables" "$work"
python recipes/slide_cohort.py "$1" "$work"
# The shipped segmenter is a fine-tuning of these earlier weights.
git restore --source e291487 gbm_cds/models/shipped/tumour_volume
python recipes/mri_cohort.py "$1/mri" "$3" "$work/mri"
rm -rf "$work/site/models"  # its checkpoints and features stay, so that an interrupted run resumes

ship() {
    gbm-cds train "$1" "$work/$2" --credit "$work/$3" --site "$work/site"
    mkdir -p "gbm_cds/models/shipped/$1"
    cp "$work/site/models/$1/1/"* "gbm_cds/models/shipped/$1/"
}

ship long_survival_clinical glioblastoma.csv glioblastoma.credit.json
ship survival_glioblastoma glioblastoma_curve.csv glioblastoma_curve.credit.json
for name in survival_preoperative survival_5_years survival_by_idh; do
    ship "$name" lower_grade.csv lower_grade.credit.json
done
ship glioma_tissue tissue.csv tissue.json
for name in predicted_grade_4 predicted_idh_mutant; do
    ship "$name" regions.csv regions.json
done
for name in predicted_1p19q_codeleted predicted_mgmt_methylated; do
    ship "$name" tcga_regions.csv tcga_regions.json
done
ship long_survival_slide pooled.csv pooled.json
ship tumour_volume mri/cohort.csv mri/credit.json
python recipes/doc_tables.py
