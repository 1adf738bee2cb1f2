"""Refused objects, removed images and storage commitment."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    def define_study_column() -> sa.Column[str]:
        return sa.Column("study_uid", sa.Text(), sa.ForeignKey("studies.uid", ondelete="CASCADE"), primary_key=True)

    op.create_index("ix_instances_uid", "instances", ["uid"])
    op.create_table("refused_instances", define_study_column(), sa.Column("uid", sa.Text(), primary_key=True))
    op.create_table("image_removals", define_study_column(), sa.Column("removed_at", sa.Double(), nullable=False))
    op.create_table(
        "commitments",
        define_study_column(),
        sa.Column("destination", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("transaction_uid", sa.Text(), nullable=False, index=True),
        sa.Column("committed", sa.Boolean(), nullable=False),
        sa.Column("resent", sa.Boolean(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("retry_at", sa.Double(), nullable=False),
    )
    op.execute(
        "INSERT INTO image_removals SELECT uid, images_changed_at + 1 FROM studies "
        "WHERE analysis IS NOT NULL AND NOT EXISTS (SELECT 1 FROM instances WHERE study_uid = studies.uid)"
    )
