"""Reports store their conclusion. An earlier report's is the paragraph that its summary opens with."""

import json
from itertools import takewhile

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

FOLLOWING_PREFIXES = ("Changed since report ", "PLEASE CHECK. ")


def upgrade() -> None:
    issues = sa.table("issues", sa.column("study_uid"), sa.column("number"), sa.column("record"))
    connection = op.get_bind()
    for study_uid, number in connection.execute(sa.select(issues.c.study_uid, issues.c.number)).all():
        is_row = sa.and_(issues.c.study_uid == study_uid, issues.c.number == number)
        record = json.loads(connection.execute(sa.select(issues.c.record).where(is_row)).scalar_one())
        lines = record["summary"].partition("\n\n")[2].splitlines()
        record["report"]["conclusion"] = [
            *takewhile(lambda line: line and not line.startswith(FOLLOWING_PREFIXES), lines)
        ]
        connection.execute(sa.update(issues).where(is_row).values(record=json.dumps(record)))
