"""Prognoses for a table of patients at diagnosis."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.findings.survival import predict_rows
from gbm_cds.prognosis.columns import build_prediction_columns
from gbm_cds.prognosis.eligibility import EligibilityRules
from gbm_cds.prognosis.predictions import GroupPredictions, ModelSelector
from gbm_cds.spreadsheets.facts import FACT_COLUMNS
from gbm_cds.spreadsheets.mapping import TableMapping
from gbm_cds.spreadsheets.radiomics import parse_patients
from gbm_cds.spreadsheets.table import Spreadsheet, read_table

REQUIRED_FACTS = ("age", "grade", "idh")


@dataclass(frozen=True)
class TablePrediction:
    table: Spreadsheet
    columns: dict[str, list[str]]  # four for each finding: its value, bounds and note
    finding_names: tuple[str, ...]
    left_out: Counter[str]  # the rows that got no value at all, by reason
    missing_facts: tuple[str, ...]  # those of REQUIRED_FACTS that no row has


def predict_spreadsheet(
    path: Path, site: Site, include_shadow: bool = False, mapping: TableMapping | None = None
) -> TablePrediction:
    table = read_table(path, FACT_COLUMNS, mapping)
    if not len(table):
        raise InvalidInputError(f"{path} has a header but no patients.")
    patients, rules = parse_patients(table), site.load_rules("eligibility", EligibilityRules)
    predictions = list(predict_rows(patients, rules, ModelSelector(site.models, include_shadow)))
    columns = build_prediction_columns(predictions, len(table))
    if duplicate_names := [name for name in columns if name in table.names]:
        raise InvalidInputError(f"{path} already has a column named {duplicate_names[0]}; remove or rename it.")
    return TablePrediction(
        table,
        columns,
        tuple(dict.fromkeys(prediction.target.name for prediction in predictions)),
        _count_left_out(predictions),
        tuple(name for name in REQUIRED_FACTS if not any(name in facts for facts in patients)),
    )


def _count_left_out(predictions: list[GroupPredictions]) -> Counter[str]:
    """Count each row that has no estimate under its first reason for abstaining.

    A reason that rows with an estimate have too, such as "for glioblastoma only", comes last: it excludes no row.
    """
    predicted_rows = {row for item in predictions if item.estimates is not None for row in item.group.rows}
    abstentions = [item for item in predictions if item.estimates is None]
    shared_reasons = {item.abstained for item in abstentions if not predicted_rows.isdisjoint(item.group.rows)}
    reasons: dict[int, str] = {}
    for item in sorted(abstentions, key=lambda item: item.abstained in shared_reasons):
        for row in item.group.rows:
            reasons.setdefault(row, str(item.abstained))
    return Counter(reason for row, reason in reasons.items() if row not in predicted_rows)
