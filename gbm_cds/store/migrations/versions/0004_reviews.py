"""Reviews, the review queue, the access log, and search without case or accents."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from gbm_cds.domain.person_names import normalise_name

revision = "0004"
down_revision = "0003"


def _create_study_column(**options: Any) -> sa.Column[str]:
    return sa.Column(
        "study_uid", sa.Text(), sa.ForeignKey("studies.uid", ondelete="CASCADE"), nullable=False, **options
    )


def upgrade() -> None:
    op.create_table(
        "reviews",
        sa.Column("id", sa.Integer(), primary_key=True),
        _create_study_column(index=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("decision", sa.Text(), nullable=False),
        sa.Column("record", sa.Text()),
        sa.Column("withdrawn", sa.Text()),
        sa.Column("measurement_key", sa.Text()),
        sa.Column("model_version", sa.Text()),
    )
    op.create_table(
        "review_queue", _create_study_column(primary_key=True), sa.Column("reasons", sa.Text(), nullable=False)
    )
    op.create_table(
        "access_log",
        sa.Column("id", sa.Integer(), primary_key=True),
        _create_study_column(index=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
    )
    for column in ("patient_id", "accession"):
        op.create_index(f"ix_studies_lower_{column}", "studies", [sa.text(f"lower({column})")])
    connection = op.get_bind()
    for name in connection.scalars(sa.text("SELECT DISTINCT patient_name FROM studies")).all():
        if (normalised := normalise_name(name)) != name:
            statement = sa.text("UPDATE studies SET patient_name = :normalised WHERE patient_name = :name")
            connection.execute(statement, {"normalised": normalised, "name": name})
