"""Index a patient's merges and latest messages, so that finding them doesn't read all of that patient's messages."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("message_patients", sa.Column("merges", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute("UPDATE message_patients SET merges = TRUE WHERE message_id IN (SELECT id FROM messages WHERE merges)")
    op.drop_index("ix_message_patients_patient_id", "message_patients")
    op.create_index("ix_message_patients_patient", "message_patients", ["patient_id", "message_id"])
    op.create_index(
        "ix_message_patients_merges",
        "message_patients",
        ["patient_id", "merges", "message_id"],
        sqlite_where=sa.text("merges = 1"),
        postgresql_where=sa.text("merges"),
    )
