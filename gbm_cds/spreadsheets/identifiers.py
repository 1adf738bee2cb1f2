"""Parses the patient IDs of a table that has one row for each patient."""

import re
from collections import defaultdict
from collections.abc import Sequence

from gbm_cds.domain.patient import Patient
from gbm_cds.spreadsheets.table import InvalidCellsError, Spreadsheet

# What a spreadsheet or a data frame makes of an ID that it took for a number.
_REFORMATTED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+|\d+[.,]0+|\d{1,3}(,\d{3})+|#\w+[!?/].*", re.IGNORECASE)


def parse_patient_ids(table: Spreadsheet, id_column: str, event_dates: Sequence[str | None] = ()) -> list[Patient]:
    """Return each row's patient, from id_column and any `issuer` column. Raises one error for all bad IDs.

    A row that has one of `event_dates` is an event, of which a patient may have any number.
    """
    ids, issuers = table.get_column(id_column), table.get_column("issuer")
    patients = [Patient(id=text, issuer=issuer) for text, issuer in zip(ids, issuers, strict=True)]
    indices_by_patient = defaultdict[Patient, list[int]](list)
    for index, patient in enumerate(patients):
        indices_by_patient[patient].append(index)
    problems = []
    for patient, indices in indices_by_patient.items():
        if not patient.id or sum(not (event_dates and event_dates[index]) for index in indices) > 1:
            problem = "is repeated; give each patient one row" if patient.id else "is empty; fill it in"
        elif _REFORMATTED_NUMBER.fullmatch(patient.id):
            problem = f"is {patient.id!r}, a reformatted number; format the column as text, and export it again"
        else:
            continue
        problems.append(f"{table.locate_rows(indices)}: the patient's ID {problem}.")
    if problems:
        raise InvalidCellsError(*problems)
    return patients
