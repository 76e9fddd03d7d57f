"""Learns from the store how far rounds spread: for one model, and for its toolchain and GPU."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from trtq.service.planning.requests import Request
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.remeasuring import is_remeasurement
from trtq.shared.formats.grammar import format_shapes
from trtq.shared.model.measurements import Benchmark, Mode
from trtq.shared.model.results import Job
from trtq.shared.model.routing import Offer, Route
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import Spec
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.spread import Spread, spread_among, spread_of
from trtq.shared.text import printable
from trtq.shared.values import Value
from trtq.storage.records import PastRound
from trtq.storage.store import Store

_ROUNDS_OF_A_MODEL = 5000
_ROUNDS_OF_A_TOOLCHAIN = 2000
_CELLS_OF_A_WORKLOAD = 12

Builds = dict[str | int, PastRound]
"""The rounds of one cell of one run, by engine. With no engine, each round stands for itself."""


class Conditions(Value):
    """Rounds teach nothing about the spread of rounds under other conditions."""

    runtime: str
    toolchain: str | None = None
    gpu: str | None = None
    mode: Mode

    @classmethod
    def of(cls, job: Job, benchmark: Benchmark) -> "Conditions":
        return cls(
            runtime=job.runtime,
            toolchain=job.toolchain.name if job.toolchain else None,
            gpu=job.gpu if RUNTIMES[job.runtime].on_gpu else None,
            mode=benchmark.mode,
        )

    @classmethod
    def expected(
        cls, spec: Spec, route: Route, offers: Iterable[Offer], as_loaded: bool = False
    ) -> list["Conditions"]:
        """How the workers that the route admits would measure this."""
        options = spec.options
        if not RUNTIMES[options.runtime].on_gpu:
            mode = Mode(cuda_graph=False, include_copies=False, streams=1)
            return [cls(runtime=options.runtime, mode=mode)]
        mode = Mode(
            cuda_graph=options.cuda_graph,
            include_copies=options.include_copies,
            streams=options.streams,
            state="as loaded" if as_loaded else "switched",
        )
        kinds = {
            (route.toolchains(o)[0].name, o.gpu.name) for o in offers if o.gpu and route.admits(o)
        }
        return [
            cls(runtime=options.runtime, toolchain=toolchain, gpu=gpu, mode=mode)
            for toolchain, gpu in sorted(kinds)
        ]


class PastSpread(Value):
    conditions: Conditions | None = None
    own: Spread | None = None
    """Between builds of this model, at this precision and these shapes."""
    learned: Spread | None = None
    """What all the work under these conditions leads one to expect."""


def spreads_for(side: Evidence, expected: Sequence[PastSpread]) -> list[PastSpread]:
    """Of what was looked up before a run, that which fits how the side was really measured."""
    measured = {Conditions.of(job, benchmark) for job, benchmark in side.counted}
    return [each for each in expected if {each.conditions} == measured]


def with_spreads(policy: Policy, *sides: Sequence[PastSpread]) -> Policy:
    """Adds the widest spread, if every side has one: a calm baseline does not vouch for its candidate."""
    past = [each for side in sides for each in side or [PastSpread()]]
    own, learned = _widest([each.own for each in past]), _widest([each.learned for each in past])
    return replace(policy, spread=own, learned=learned)


def policy_for(policy: Policy, *sides: tuple[Evidence, Sequence[PastSpread]]) -> Policy:
    """`with_spreads` for sides that have been measured. The candidate comes last."""
    policy = with_spreads(policy, *(spreads_for(*side) for side in sides))
    # A build that the history was learned from must not count twice.
    tonight, jobs = sides[-1][0].run_id, [job for side, _ in sides for job, _ in side.counted]
    seen_before = sum(is_remeasurement(job) or job.run_id != tonight for job in jobs)
    if not (own := policy.spread) or seen_before < 2:
        return policy
    freedom = own.freedom - (seen_before - 1)
    return replace(policy, spread=Spread(own.deviation, freedom) if freedom >= 1 else None)


def _widest(spreads: Sequence[Spread | None]) -> Spread | None:
    present = [spread for spread in spreads if spread]
    if not present or len(present) < len(spreads):
        return None
    return Spread(max(s.deviation for s in present), min(s.freedom for s in present))


class Workload(NamedTuple):
    model: str
    precision: str
    shapes: frozenset[str]

    @classmethod
    def of(cls, model: str, precision: str, shapes: str) -> "Workload":
        return cls(printable(model), precision, frozenset(printable(shapes).split(",")))


class Spreads:
    """Asks the store each question once. The runs and engines in `apart` teach nothing."""

    def __init__(self, store: Store, apart: Collection[str | None] = ()) -> None:
        self._past, self._apart = store.records, set(apart)
        self._by_workload = cache(self._read)

    def expected(
        self, request: Request, route: Route, offers: Iterable[Offer], as_loaded: bool = False
    ) -> tuple[PastSpread, ...]:
        """For each way in which rounds that are still to come may be measured."""
        spec = request.spec
        shapes = format_shapes(spec.plan.shapes) if spec.plan else ""
        workload = Workload.of(request.name, spec.precision, shapes)
        ways = Conditions.expected(spec, route, offers, as_loaded)
        return tuple(self._look_up(workload, conditions) for conditions in ways)

    def measured(self, side: Evidence) -> tuple[PastSpread, ...]:
        """For the way in which a side's rounds were measured."""
        if not side.counted:
            return ()
        job, benchmark = side.counted[0]
        workload = Workload.of(job.model, job.precision, format_shapes(benchmark.shapes))
        return (self._look_up(workload, Conditions.of(job, benchmark)),)

    def _look_up(self, workload: Workload, conditions: Conditions) -> PastSpread:
        return PastSpread(
            conditions=conditions,
            own=self._by_workload(conditions, workload.model).get(workload),
            learned=spread_among(list(self._by_workload(conditions, None).values())),
        )

    def _read(self, conditions: Conditions, model: str | None) -> dict[Workload, Spread]:
        equal = conditions.model_dump(exclude={"mode"}) | {"model": model}
        limit = _ROUNDS_OF_A_MODEL if model else _ROUNDS_OF_A_TOOLCHAIN
        rounds = self._past.past_rounds(limit, **{k: v for k, v in equal.items() if v is not None})
        workloads = _cells(r for r in rounds if self._apart.isdisjoint((r.run_id, r.engine_id)))
        modes = self._past.undisturbed_modes(
            [each.seq for cells in workloads.values() for cell in cells for each in cell.values()]
        )
        alike = {seq for seq, mode in modes.items() if mode == conditions.mode}
        found = {workload: _between_builds(cells, alike) for workload, cells in workloads.items()}
        return {workload: spread for workload, spread in found.items() if spread}


def _cells(newest_first: Iterable[PastRound]) -> dict[Workload, list[Builds]]:
    """Each workload's latest cells, less those that only measured a later one's engines."""
    everything: dict[Workload, dict[tuple[str, str], Builds]] = {}
    for each in newest_first:
        cells = everything.setdefault(Workload.of(each.model, each.precision, each.shapes), {})
        cells.setdefault((each.run_id, each.cell), {})[each.engine_id or each.seq] = each
    latest: dict[Workload, list[Builds]] = {}
    for workload, cells in everything.items():
        taken = latest[workload] = []
        for cell in cells.values():
            new = len(cell) > 1 and not any(cell.keys() <= later.keys() for later in taken)
            if new and len(taken) < _CELLS_OF_A_WORKLOAD:
                taken.append(cell)
    return latest


def _between_builds(cells: Sequence[Builds], counted: Collection[int]) -> Spread | None:
    """An engine counts once, however many nights have measured it."""
    seen: set[str | int] = set()
    runs = []
    for cell in sorted(cells, key=len, reverse=True):
        new = {key: each for key, each in cell.items() if each.seq in counted and key not in seen}
        if len(new) > 1:
            seen |= new.keys()
            runs.append([each.median_ms for each in new.values()])
    return spread_of(runs)
