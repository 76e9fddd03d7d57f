"""Rounds that were measured earlier, in just the detail that their spread needs."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select
from sqlmodel import col

from trtq.shared.model.measurements import Environment, Mode
from trtq.storage.database import Queries
from trtq.storage.tables import JobRow


class PastRound(NamedTuple):
    seq: int
    run_id: str
    cell: str
    engine_id: str | None
    model: str
    precision: str
    shapes: str
    median_ms: float


class PastRounds(Queries):
    def newest(self, limit: int, **equal: str) -> list[PastRound]:
        """The newest first. `equal` holds columns of a job, such as `gpu`, and their values."""
        wanted = {"kind": "benchmark", "status": "succeeded", **equal}
        query = select(*(getattr(JobRow, name) for name in PastRound._fields))
        query = query.where(*(getattr(JobRow, name) == value for name, value in wanted.items()))
        query = query.where(col(JobRow.median_ms) > 0).order_by(col(JobRow.seq).desc())
        return [PastRound(*row) for row in self._rows(query.limit(limit))]

    def undisturbed_modes(self, seqs: Collection[int]) -> dict[int, Mode]:
        """How these rounds were measured. Those that do not count are left out."""
        # A whole outcome is large, with the times of all its layers.
        parts = (col(JobRow.outcome)["benchmark", part] for part in ("mode", "environment"))
        rows = self._rows(select(col(JobRow.seq), *parts).where(col(JobRow.seq).in_(seqs)))
        return {
            seq: Mode.model_validate(mode)
            for seq, mode, environment in rows
            if not Environment.model_validate(environment).disturbance
        }
