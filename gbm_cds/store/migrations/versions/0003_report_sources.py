"""Record the studies that each report draws on, and the patient and outcome of each delivery."""

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

LATEST_REPORTS = """
    SELECT study_uid, record FROM issues
    WHERE number = (SELECT max(number) FROM issues AS chain WHERE chain.study_uid = issues.study_uid)
"""
PATIENT_ANALYSES = """
    WITH RECURSIVE linked (patient_id) AS (
        SELECT CAST(:patient_id AS TEXT)
        UNION
        SELECT merged.patient_id FROM linked
        JOIN message_patients AS known ON known.patient_id = linked.patient_id
        JOIN messages ON messages.id = known.message_id AND messages.merges
        JOIN message_patients AS merged ON merged.message_id = messages.id
    )
    SELECT analysis FROM studies
    WHERE patient_id IN (SELECT patient_id FROM linked) AND uid <> :uid
    AND analysis IS NOT NULL AND withdrawn IS NULL AND state <> 'held'
"""
SET_SOURCES = "UPDATE studies SET reported_sources = :sources WHERE uid = :uid"
SET_PATIENT = "UPDATE deliveries SET patient_id = :patient_id WHERE study_uid = :study_uid AND number = :number"
PENDING_REPORTS = """
    SELECT study_uid, number, record FROM issues
    WHERE study_uid IN (SELECT study_uid FROM deliveries WHERE state = 'waiting')
"""


def upgrade() -> None:
    op.add_column("studies", sa.Column("reported_sources", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("studies", sa.Column("triggers_reissue", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("studies", sa.Column("restored", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("studies", sa.Column("min_report_number", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("deliveries", sa.Column("patient_id", sa.Text(), nullable=False, server_default=""))
    op.add_column("deliveries", sa.Column("may_have_arrived", sa.Boolean(), nullable=False, server_default=sa.true()))
    connection = op.get_bind()
    sources = [
        {"uid": uid, "sources": json.dumps([*_find_sources(connection, uid, json.loads(record)["report"])])}
        for uid, record in connection.execute(sa.text(LATEST_REPORTS))
    ]
    for values in sources:
        connection.execute(sa.text(SET_SOURCES), values)
    for study_uid, number, record in connection.execute(sa.text(PENDING_REPORTS)).all():
        patient_id = json.loads(record)["report"]["patient_id"]
        connection.execute(sa.text(SET_PATIENT), {"patient_id": patient_id, "study_uid": study_uid, "number": number})


def _find_sources(connection: sa.Connection, uid: str, report: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the patient's other studies whose measurement or charted volume appears in `report`."""
    scans = [(scan["day"], scan["volume_ml"]) for scan in report["scans"] if scan["day"] != report["study_date"]]
    for record in connection.scalars(sa.text(PATIENT_ANALYSES), {"patient_id": report["patient_id"], "uid": uid}):
        analysis = json.loads(record)
        study, measurements = (
            analysis["study"],
            [analysis[kind]["measurement"] for kind in ("mri", "slides") if analysis[kind]],
        )
        fingerprints = [measurement["fingerprint"] for measurement in measurements]
        is_charted = any((study["day"], measurement.get("volume_ml")) in scans for measurement in measurements)
        if is_charted or set(fingerprints) & set(report["outlines"]):
            yield {"uid": study["uid"], "day": study["day"], "fingerprints": fingerprints}
