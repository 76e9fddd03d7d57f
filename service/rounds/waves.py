"""Makes the jobs of a wave: some more cold rounds of sides that take turns on a GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, repeat

from pydantic import ConfigDict, Field

from trtq.service.planning.placement import Place, round_jobs
from trtq.service.planning.requests import Request
from trtq.service.rounds.past_spreads import PastSpread
from trtq.service.rounds.remeasuring import StoredEngine
from trtq.shared.model.routing import Route
from trtq.shared.values import Value
from trtq.storage.queue import NewJob, new_id


class RoundSource(Value):
    """What a plan knows of one side before it has run. The aliases are the stored keys."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    engines: tuple[StoredEngine, ...] = Field((), alias="kept")
    """Measured in this order, before any is built."""
    spreads: tuple[PastSpread, ...] = Field((), alias="known")


class Contender(RoundSource):
    """One side, and where it may run."""

    label: str
    """Also the cell of its jobs."""
    request: Request
    place: Place

    def after(self, rounds: int) -> "Contender":
        """Without the stored engines that this many rounds have used up."""
        return self.model_copy(update={"engines": self.engines[rounds:]})


def wave(
    sides: Sequence[Contender], numbers: range, worker: str | None, series: str = "pairs"
) -> list[list[NewJob]]:
    """The jobs of each round, in the order AB, BA, AB: a GPU that warms up favours no side.

    A worker measures the rounds of one `series` in the order in which they were queued.
    """
    by_side = [_rounds(side, numbers, worker, series) for side in sides]
    return [
        list(chain.from_iterable(turns if number % 2 else reversed(turns)))
        for number, *turns in zip(numbers, *by_side, strict=True)
    ]


def _rounds(
    side: Contender, numbers: range, worker: str | None, series: str
) -> Iterator[list[NewJob]]:
    """Each measures the side's next stored engine, or else builds one and measures that."""
    place = side.place
    if worker:
        place = replace(place, route=place.route.narrowed(Route(on={"worker": worker})))

    @cache  # Rounds share their specs where they can, since copying and storing those is slow.
    def template(engine: StoredEngine | None) -> list[NewJob]:
        changes = {"series": series} | ({"engine_id": engine.id} if engine else {})
        request = side.request.with_spec(**changes)
        request = replace(request, steps=("benchmark",)) if engine else request
        return round_jobs(request, place, side.label, cold=True)

    for number, engine in zip(numbers, chain(side.engines, repeat(None)), strict=False):
        jobs: list[NewJob] = []
        for job in template(engine):
            parent = jobs[-1].id if jobs else None
            jobs.append(replace(job, id=new_id(), round=number, depends_on=parent))
        yield jobs
