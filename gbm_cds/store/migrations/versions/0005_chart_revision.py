"""Count the changes to each study's chart, and record the codec of stored messages that declare none."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

BATCH_SIZE = 1000
studies = sa.table("studies", sa.column("settled", sa.Boolean), sa.column("chart_revision"))
messages = sa.table(
    "messages",
    sa.column("id"),
    sa.column("raw", sa.LargeBinary),
    sa.column("encoding"),
    sa.column("usable", sa.Boolean),
)


def upgrade() -> None:
    op.add_column("studies", sa.Column("chart_revision", sa.Integer, nullable=False, server_default="0"))
    op.add_column("messages", sa.Column("encoding", sa.Text))
    connection = op.get_bind()
    # A stored report basis names no revision, and so counts as current; but this study may await a reissue.
    connection.execute(studies.update().where(~studies.c.settled).values(chart_revision=1))
    last_id = 0
    while rows := connection.execute(
        sa.select(messages.c.id, messages.c.raw)
        .where(messages.c.id > last_id)
        .order_by(messages.c.id)
        .limit(BATCH_SIZE)
    ).all():
        for row in rows:
            if values := _get_new_values(row.raw):
                connection.execute(messages.update().where(messages.c.id == row.id).values(values))
        last_id = rows[-1].id


def _get_new_values(raw: bytes) -> dict[str, object]:
    values: dict[str, object] = {}
    if not raw.isascii():  # such a message was read as UTF-8 if it was valid as such, and otherwise as cp1252
        values["encoding"] = "utf-8" if raw.decode("utf-8", "ignore").encode() == raw else "cp1252"
    if b"|RDE^" in raw[:512] or b"|RAS^" in raw[:512]:  # types that made no facts
        values["usable"] = True
    return values
