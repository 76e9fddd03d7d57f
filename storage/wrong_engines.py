"""An engine is wrong once any check of it has failed, whatever other checks have found."""

from typing import Any

from sqlalchemy import Index, false, select
from sqlmodel import SQLModel, col

from trtq.storage.tables import JobRow

ENGINE_INDEX = Index("ix_jobs_engine", *map(col, (JobRow.engine_id, JobRow.verified, JobRow.seq)))

_CHECK = SQLModel.metadata.tables["jobs"].alias("failed_check")


def found_wrong_by(engine_id: Any) -> Any:
    """A column with the id of the first job that found an engine's outputs wrong, or NULL."""
    # A refit that failed holds the id of the engine that it started from, which it did not check.
    failed = _CHECK.c.verified == false(), _CHECK.c.kind != "refit"
    first = select(_CHECK.c.id).where(_CHECK.c.engine_id == engine_id, *failed)
    return first.order_by(_CHECK.c.seq).limit(1).scalar_subquery().label("found_wrong_by")
