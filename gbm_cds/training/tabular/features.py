"""A cohort's radiomic features: from the table's columns, or from the directories that its `scans` column names."""

from dataclasses import replace
from pathlib import Path

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.training.tabular.cohort import TabularCohort
from gbm_cds.training.tabular.feature_selection import Names, is_mostly_known
from gbm_cds.training.trainers import TrainingRequest


def add_radiomic_features(cohort: TabularCohort, request: TrainingRequest) -> tuple[TabularCohort, Names]:
    """The features that most patients have, and the patients who have them all. With none, everyone stays."""
    cohort = _extract_cohort_features(cohort, request)
    fullest = max(cohort.patients, key=lambda facts: len(facts.keys() - FACT_DEFINITIONS.keys()), default={})
    scanned = [facts for facts in cohort.patients if facts.keys() - FACT_DEFINITIONS.keys()]
    features = tuple(name for name in fullest if name not in FACT_DEFINITIONS and is_mostly_known(name, scanned))
    complete = [all(name in facts for name in features) for facts in cohort.patients]
    return cohort.filter_patients(complete, "Radiomic features are missing."), features


def _extract_cohort_features(cohort: TabularCohort, request: TrainingRequest) -> TabularCohort:
    table, patients = cohort.table, [*cohort.patients]
    scans = {
        index: (table.path.parent.absolute() / directory, f"{table.path}, line {table.lines[cohort.rows[index]][0]}")
        for index, directory in enumerate(cohort.get_text_column("scans").tolist())
        if directory
    }
    if scans:
        results = request.spread(_extract_scan_features, [*scans.values()])
        for index, features in zip(request.track([*scans], "Radiomics"), results, strict=True):
            patients[index] = {**patients[index], **features}
    return replace(cohort, patients=tuple(patients))


def _extract_scan_features(scan: tuple[Path, str]) -> dict[str, float]:
    from gbm_cds.mri.measurement.radiomics import (
        extract_directory_features,  # PyRadiomics is slow to import, and most tables need none
    )

    directory, location = scan
    try:
        return {name.lower(): value for name, value in extract_directory_features(directory).items()}
    except InvalidInputError as error:
        raise InvalidInputError(f"{location}: {error}") from error
