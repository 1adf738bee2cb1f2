"""Radiomic features in a table's columns, named as `gbm-cds features` or PyRadiomics itself writes them.

A plain PyRadiomics name stays as it is. Its sequence and settings are unknown, so it is never taken for one of ours.
"""

import re

from gbm_cds.domain.facts import FactValue
from gbm_cds.domain.sequences import SEQUENCES
from gbm_cds.spreadsheets.cells import parse_numbers
from gbm_cds.spreadsheets.facts import parse_facts
from gbm_cds.spreadsheets.table import CellErrorCollector, Spreadsheet

_IMAGE_TYPE = r"original|wavelet_[lh]{2,3}|log_sigma_\w+?|square|squareroot|logarithm|exponential|gradient|lbp_\w+?"
_FEATURE_CLASS = "shape|shape2d|firstorder|glcm|glrlm|glszm|gldm|ngtdm"
_FEATURE = re.compile(rf"({'|'.join(SEQUENCES)})_original_\w+|({_IMAGE_TYPE})_({_FEATURE_CLASS})_\w+")


def find_radiomic_columns(table: Spreadsheet) -> list[str]:
    return [name for name in table.names if _FEATURE.fullmatch(name)]


def parse_patients(table: Spreadsheet) -> list[dict[str, FactValue]]:
    """Each row's facts and radiomic features."""
    collector = CellErrorCollector()
    patients: list[dict[str, FactValue]] = [{} for _ in range(len(table))]
    with collector.collect_errors():
        patients = parse_facts(table)
    for name in find_radiomic_columns(table):
        with collector.collect_errors():
            for patient, value in zip(patients, parse_numbers(table, name), strict=True):
                if value is not None:
                    patient[name] = value
    collector.raise_errors()
    return patients
