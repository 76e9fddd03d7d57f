"""Frees artifacts by age and size. Results, samples and logs are small, and stay."""

import json
import re

from sqlalchemy import ColumnElement, delete, update
from sqlmodel import Session, col, select

from trtq.shared.errors import StoreFull
from trtq.shared.model.results import LIVE
from trtq.shared.values import Value
from trtq.storage.blobs import Bucket, Folder
from trtq.storage.database import Database
from trtq.storage.names import protected_jobs
from trtq.storage.tables import (
    ArtifactRow,
    BaselineRow,
    CacheRow,
    EngineRow,
    JobRow,
    PlanRow,
    ScheduleRow,
)

# A client stores a model's files before it saves the job that names them.
GRACE_SECONDS = 600
_HASH = re.compile("[0-9a-f]{64}")


class Collected(Value):
    dry_run: bool
    files: int
    bytes: int
    kept_files: int
    kept_bytes: int
    protected_files: int
    """Those that a name, baseline, schedule or live job needs, or that are under ten minutes old."""


def _needed(session: Session) -> set[str]:
    live = select(JobRow.run_id).where(col(JobRow.status).in_(LIVE)).distinct()
    plans = session.exec(select(PlanRow.run_id, PlanRow.plan).where(PlanRow.state == "open")).all()
    needed = {digest for _, plan in plans for digest in _HASH.findall(json.dumps(plan))}
    for files in session.exec(select(ScheduleRow.files)):
        needed.update((files or {}).values())
    baselines = select(BaselineRow.run_id).where(col(BaselineRow.current))
    for run_id in {*session.exec(live), *dict(plans), *session.exec(baselines)}:
        needed |= _files_of(session, col(JobRow.run_id) == run_id)
    # After the live runs, so that one that ends and moves a name meanwhile is seen as one or the other.
    for job_id in protected_jobs(session):
        run_id = session.exec(select(JobRow.run_id).where(JobRow.id == job_id)).one()
        its_round = (col(JobRow.id) == job_id) | (col(JobRow.depends_on) == job_id)
        needed |= _files_of(session, (col(JobRow.run_id) == run_id) & its_round)
    return needed


def _files_of(session: Session, jobs: ColumnElement[bool]) -> set[str]:
    query = select(JobRow.spec, JobRow.outcome, EngineRow.engine).where(jobs)
    rows = session.exec(query.outerjoin(EngineRow, col(EngineRow.id) == JobRow.engine_id))
    return {digest for documents in rows for digest in _HASH.findall(json.dumps(list(documents)))}


def collect(
    database: Database,
    blobs: Folder | Bucket,
    older_than: float | None,
    max_size: int | None,
    dry_run: bool,
) -> Collected:
    """Takes what was last used before `older_than` seconds, then more until `max_size` is met."""
    if isinstance(blobs, Folder) and not dry_run:
        blobs.remove_stale_drafts()
    with database.read() as session:
        now = session.exec(select(database.now)).one()
        rows = session.exec(select(ArtifactRow).order_by(col(ArtifactRow.used_at))).all()
        needed = _needed(session)
    candidates = [r for r in rows if r.sha256 not in needed and r.used_at < now - GRACE_SECONDS]
    total = left = sum(row.size for row in rows)
    taken, unrecorded = 0, []
    for row in candidates:
        old = older_than is not None and row.used_at < now - older_than
        if not old and (max_size is None or left <= max_size):
            break
        try:
            if not (dry_run or _remove(database, blobs, row)):
                continue
        except StoreFull:
            # The file goes before the commit, which may find room only after some more have gone.
            unrecorded.append(row)
        taken, left = taken + 1, left - row.size
    for row in unrecorded:
        _remove(database, blobs, row)
    return Collected(
        dry_run=dry_run,
        files=taken,
        bytes=total - left,
        kept_files=len(rows) - taken,
        kept_bytes=left,
        protected_files=len(rows) - len(candidates),
    )


def _remove(database: Database, blobs: Folder | Bucket, row: ArtifactRow) -> bool:
    """The row stays locked until the blob is gone, so a submit of the same file waits for that."""
    unused = col(ArtifactRow.sha256) == row.sha256, col(ArtifactRow.used_at) <= row.used_at
    with database.write() as session:
        if not session.exec(delete(ArtifactRow).where(*unused)).rowcount:
            return False
        session.exec(delete(CacheRow).where(col(CacheRow.sha256) == row.sha256))
        engines = update(EngineRow).where(col(EngineRow.sha256) == row.sha256)
        session.exec(engines.values(reuse_key=None))
        blobs.delete(row.sha256)
    return True
