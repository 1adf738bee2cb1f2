"""Many simulated studies, as rows without images."""

import random

from sqlalchemy import insert

from gbm_cds.domain.images import Study
from gbm_cds.domain.patient import Patient
from gbm_cds.store.studies import build_study_values
from gbm_cds.store.tables import studies

STATES = {"reported": 60, "declined": 25, "measured": 10, "held": 2, "failed": 2, "analysing": 1}


def create_study_row(number, name="SIMULATED^Patient", state="reported", at=None):
    study = Study(uid=f"2.25.{number}", patient=Patient(id=f"SIM-{number:06}", name=name), accession=f"A{number:07}")
    # Three at a time arrive at one instant, so that ties fall across pages.
    changed_at = 1.7e9 + number // 3 * 0.1 if at is None else at
    return build_study_values(
        study, wanted=True, settled=True, state=state, detail="Simulated.", images_changed_at=changed_at
    )


def add_rows(database, rows):
    with database.begin_transaction() as connection:
        connection.execute(insert(studies), rows)


def add_simulated_studies(database, numbers):
    """Returns the rows."""
    states = random.Random(0).choices([*STATES], [*STATES.values()], k=len(numbers))
    rows = [create_study_row(n, f"SIMULATED^Patient {n}", state) for n, state in zip(numbers, states, strict=True)]
    add_rows(database, rows)
    return rows
