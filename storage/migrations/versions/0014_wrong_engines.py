"""Which job found an engine wrong, in the view of jobs, and to whom an admin gave a name."""

import sqlalchemy as sa
from alembic import op

from trtq.storage.migrations.dialects import extend_view

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("name_moves", sa.Column("given_to", sa.String))
    op.drop_index("ix_jobs_engine")
    op.create_index("ix_jobs_engine", "jobs", ["engine_id", "verified", "seq"])
    column = """(SELECT j.id FROM jobs j WHERE j.engine_id = old.engine_id AND j.verified = false
        AND j.kind <> 'refit' ORDER BY j.seq LIMIT 1) AS found_wrong_by"""
    extend_view("trtq_jobs", column, "")
