"""A lease on a decision's step, the decision from before a retry, and a schedule's project."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("plans", sa.Column("attempts", sa.Integer, nullable=False, server_default="0"))
    op.add_column("plans", sa.Column("lease_expires", sa.Double))
    op.add_column("plans", sa.Column("before_retry", sa.JSON))
    op.add_column("schedules", sa.Column("project", sa.String))
