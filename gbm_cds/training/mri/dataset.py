"""A table of segmented MR studies, partitioned by patient."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.sequences import SEQUENCES, SequenceName
from gbm_cds.mri.io.volumes import read_nifti
from gbm_cds.spreadsheets.table import Spreadsheet, TableSource, read_table
from gbm_cds.training.evaluation.splitting import parse_test_mask, split_patients

FILE_COLUMNS = (*SEQUENCES, "seg", "brain")
TEST_FOLD = "test"
OEDEMA_LABEL, FIRST_ENHANCING_LABEL = 2, 3


@dataclass(frozen=True, eq=False)
class SegmentedStudy:
    patient: str
    cohort: str
    files: dict[str, Path]
    registered: bool = False  # the sequences are aligned already
    cavity_label: int | None = None

    def read_scans(self) -> dict[SequenceName, sitk.Image]:
        return {name: read_nifti(self.files[name]) for name in SEQUENCES if name in self.files}

    def read_region_masks(self) -> dict[str, sitk.Image]:
        """Return the mask of each region that `seg` labels: always "whole", and the parts if it has oedema.

        Labels are numbered as in BraTS: 1 necrotic or unenhancing core, 2 oedema, 3 or 4 enhancing.
        """
        labels, masks = read_nifti(self.files["seg"]), {}
        whole = labels > 0
        if self.cavity_label:
            masks["cavity"] = labels == self.cavity_label
            whole &= labels != self.cavity_label
        if (sitk.GetArrayViewFromImage(labels) == OEDEMA_LABEL).any():
            masks |= {"core": whole & (labels != OEDEMA_LABEL), "enhancing": whole & (labels >= FIRST_ENHANCING_LABEL)}
        return {"whole": whole, **masks}


@dataclass(frozen=True)
class SegmentationSplit:
    training: list[SegmentedStudy]  # in no fold, so every network is fitted on them
    folds: list[list[SegmentedStudy]]  # one test set, or the folds of a cross-validation

    def list_studies(self, excluded_fold: list[SegmentedStudy] | None = None) -> list[SegmentedStudy]:
        return [*self.training, *(study for fold in self.folds if fold is not excluded_fold for study in fold)]


def read_segmentation_split(source: TableSource, seed: int) -> SegmentationSplit:
    table = read_table(source, ("patient", "cohort", "split", "fold", "registered", "cavity_label", *FILE_COLUMNS))
    table.require_columns("flair", "seg")
    studies = [_parse_study_row(table, row) for _, row in table.rows]
    if "fold" in table.names or "split" in table.names:
        fold_by_patient = _read_folds(table, studies)
    else:
        fold_by_patient = dict.fromkeys(_select_test_patients(studies, seed), TEST_FOLD)
    fold_names = sorted(set(fold_by_patient.values()) - {""})
    training, *folds = (
        [study for study in studies if fold_by_patient.get(study.patient, "") == name] for name in ("", *fold_names)
    )
    if not folds or not (training or len(folds) > 1):
        raise InvalidInputError(f"{table} needs at least 2 patients: one to train on and one to test on.")
    return SegmentationSplit(training, folds)


def _parse_study_row(table: Spreadsheet, row: dict[str, str]) -> SegmentedStudy:
    files = {name: table.path.parent / row[name] for name in FILE_COLUMNS if row.get(name)}
    for name in ("flair", "seg", *files):
        if name not in files or not files[name].is_file():
            raise table.create_cell_error(name, row[name], "give the path of a NIfTI file, from the table's directory")
    registered, cavity_label = row.get("registered", ""), row.get("cavity_label", "")
    if registered.lower() not in ("yes", "no", ""):
        raise table.create_cell_error("registered", registered, "write yes or no")
    if cavity_label and not (cavity_label.isdecimal() and int(cavity_label) > FIRST_ENHANCING_LABEL):
        raise table.create_cell_error(
            "cavity_label", cavity_label, f"write a whole number above {FIRST_ENHANCING_LABEL}"
        )
    return SegmentedStudy(
        row.get("patient") or row["flair"],
        row.get("cohort", ""),
        files,
        registered.lower() == "yes",
        int(cavity_label) if cavity_label else None,
    )


def _read_folds(table: Spreadsheet, studies: list[SegmentedStudy]) -> dict[str, str]:
    """Return each patient's fold, which is "" for a patient who is only trained on."""
    has_folds, fold_by_patient = "fold" in table.names, dict[str, str]()
    folds = table.get_column("fold") if has_folds else np.where(parse_test_mask(table), TEST_FOLD, "").tolist()
    for study, fold in zip(studies, folds, strict=True):
        if fold_by_patient.setdefault(study.patient, fold) != fold:
            conflict = "two folds" if has_folds else "both train and test"
            raise InvalidInputError(f"In {table}, patient {study.patient} is in {conflict}; choose one.")
    return fold_by_patient


def _select_test_patients(studies: list[SegmentedStudy], seed: int) -> list[str]:
    """Hold out patients at random, from each cohort in proportion. A lone patient can't be held out."""
    cohorts = {study.patient: study.cohort for study in studies}
    if len(cohorts) < 2:
        return []
    patients, unknown = list(cohorts), [""] * len(cohorts)
    labels = list(cohorts.values()) if len(set(cohorts.values())) < len(cohorts) else None
    return [patients[index] for index in split_patients(unknown, unknown, 1, seed, labels=labels).tested]
