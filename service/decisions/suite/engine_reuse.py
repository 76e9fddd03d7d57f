"""Decides, for each cell, what is built tonight and what is only measured again."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from trtq.service.cells import by_cell
from trtq.service.decisions.suite.cells import CellWave, PlannedCell, Source
from trtq.service.decisions.suite.file import SuiteCell
from trtq.service.decisions.suite.trial_rules import BaselineRules
from trtq.service.planning.placement import FleetView, Place
from trtq.service.planning.requests import Request
from trtq.service.rounds import remeasuring
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.past_spreads import Conditions, PastSpread, Spreads, with_spreads
from trtq.service.rounds.remeasuring import request_to_remeasure
from trtq.service.rounds.stopping import Budget
from trtq.shared.model.results import Job
from trtq.shared.model.routing import Route
from trtq.shared.model.specs import Spec
from trtq.shared.options import BenchmarkOptions
from trtq.shared.stats.policy import Policy
from trtq.shared.values import Json
from trtq.storage.store import Store

_OTHER_STATE = (
    "The baseline was stored in another state of the GPU, so it was measured again. Until a run is "
    "promoted (trtq baseline promote), a change of driver or host goes unseen."
)


class CellPlanner:
    """Plans cells by their baselines and their last run."""

    def __init__(self, store: Store, fleet: FleetView, suite: str, trial: bool) -> None:
        self._store, self._trial, self._spreads = store, trial, Spreads(store)
        self.offers = fleet.live or fleet.registered
        baselines = store.baselines
        self._baseline_runs = {each.cell: each.run_id for each in baselines.list(suite)}
        self.last_points = {point.cell: point for point in baselines.latest_points(suite)}
        runs = cache(store.records.run)
        self._jobs_of = cache(lambda run_id: by_cell(runs(run_id).jobs))
        self._cells_of = cache(lambda run_id: _cells_in(runs(run_id).request))

    def rules(self, cell: SuiteCell) -> BaselineRules | None:
        """The rules of the cell's baseline, or else of the baseline of the cell that it is held against."""
        run_id = self._baseline_runs.get(cell.name) or self._baseline_runs.get(cell.against or "")
        if not (run_id and (jobs := self._jobs_of(run_id).get(cell.name))):
            return None
        then = self._cells_of(run_id).get(cell.name)
        return BaselineRules(then, self._store.records.spec(jobs[-1].id)) if then else None

    def judged_cells(self) -> list[str]:
        """The cells that have a baseline, and those that its run judged against such a cell."""
        runs = self._baseline_runs
        return [
            name
            for run_id in dict.fromkeys(runs.values())
            for name, cell in self._cells_of(run_id).items()
            if run_id == runs.get(name, runs.get(cell.against or ""))
        ]

    def planned(self, cell: PlannedCell, request: Request, place: Place, rebuild: bool) -> CellWave:
        """Says where a cell's rounds come from, and what they are held against."""
        route = place.route
        if place.no_gpu:
            cell = cell.model_copy(update={"own": Source(route=route), "budget": None})
            return CellWave(cell, request)
        spreads = self._spreads_of(cell.name, request, route)
        cell, baseline = cell.model_copy(update={"own": Source(route=route, spreads=spreads)}), None
        if not cell.against and (run_id := self._baseline_runs.get(cell.name)):
            cell, baseline = self._with_baseline(cell, request.spec, rebuild, run_id)
        elif not cell.against:
            # A new baseline gets the whole budget. A trial sets none, and only shows that it runs.
            assert cell.budget
            least = 1 if self._trial else cell.budget.most
            cell = cell.model_copy(update={"budget": Budget(least=least, most=cell.budget.most)})
        if cell.is_compared and not (rebuild or cell.measures_its_baseline):
            cell = self._with_last_engines(cell, request.spec)
        return CellWave(cell, request, baseline)

    def _spreads_of(self, cell: str, request: Request, route: Route) -> tuple[PastSpread, ...]:
        """Past spreads in last night's state of the GPU: a host that could not switch it hardly will."""
        point = self.last_points.get(cell)
        as_loaded = point is not None and point.state == "as loaded"
        return self._spreads.expected(request, route, self.offers, as_loaded)

    def _with_baseline(
        self, cell: PlannedCell, asked: Spec, rebuild: bool, run_id: str
    ) -> tuple[PlannedCell, Request | None]:
        stored = self._rounds(run_id, cell.name)
        job, benchmark = stored.counted[0]
        unchanged = self._asks_for_the_same(cell, asked, job)
        changes: Json = {"unchanged": unchanged, "baseline_spreads": self._spreads.measured(stored)}
        then = self._store.records.spec(job.id).options.given(BenchmarkOptions)
        changes["runs_alike"] = asked.options.given(BenchmarkOptions) == then
        cell = cell.model_copy(update=changes | {"baseline_run": run_id})
        assert cell.own
        engines = remeasuring.engines_in_store(self._store, stored)
        route = remeasuring.route_to_measure(self._store, job)
        states = {each.conditions.mode.state for each in cell.own.spreads if each.conditions}
        same_state = states == {benchmark.mode.state}
        if job.engine_id and not engines:
            return _by_stored_times(cell, "its engines are gone from the store"), None
        if cell.unchanged and same_state and not (rebuild and engines):
            own_engines = {"measures_its_baseline": bool(engines)}
            return _with_engines(cell, engines, job).model_copy(update=own_engines), None
        if not any(map(route.admits, filter(cell.own.route.admits, self.offers))):
            why = f"no worker for this cell also has what the baseline needs ({route.describe()})"
            return _by_stored_times(cell, why), None
        request = request_to_remeasure(self._store, job, route, priority=asked.options.priority)
        can_build = not engines or remeasuring.can_rebuild(self._store, engines[0].id)
        changes = {
            "beside": Source(route=route, engines=engines, can_build=can_build),
            "baseline_spreads": self._spreads_of(cell.name, request, route),
            "note": None if same_state else _OTHER_STATE,
        }
        if not can_build and cell.budget:
            most = min(cell.budget.most, len(engines))
            changes["budget"] = Budget(least=min(cell.budget.least, most), most=most)
        return cell.model_copy(update=changes), request

    def _with_last_engines(self, cell: PlannedCell, spec: Spec) -> PlannedCell:
        """Reuses the last run's engines, where a cell differs from its baseline and not from that run."""
        point = self.last_points.get(cell.name)
        if point is None or point.run_id == cell.baseline_run or point.verdict == "broken":
            return cell
        last = self._rounds(point.run_id, cell.name)
        if not (last.counted and self._asks_for_the_same(cell, spec, job := last.counted[0][0])):
            return cell
        of_baseline = {engine.id for engine in cell.beside.engines} if cell.beside else set()
        stored = remeasuring.engines_in_store(self._store, last)
        engines = tuple(engine for engine in stored if engine.id not in of_baseline)
        return _with_engines(cell, engines, job)

    def _asks_for_the_same(self, cell: PlannedCell, spec: Spec, job: Job) -> bool:
        """The model, its build options, the toolchain and the kind of GPU are as the job had them."""
        assert cell.own and job.benchmark
        then = Conditions.of(job, job.benchmark).model_dump(exclude={"mode"})
        now = Conditions.expected(spec, cell.own.route, self.offers)
        if [conditions.model_dump(exclude={"mode"}) for conditions in now] != [then]:
            return False
        if not job.engine_id:
            return self._store.records.spec(job.id).recipe == spec.recipe
        same = self._store.records.engine(job.engine_id).spec.recipe == spec.recipe
        return same and remeasuring.can_rebuild(self._store, job.engine_id)

    def _rounds(self, run_id: str, cell: str) -> Evidence:
        jobs = tuple(self._jobs_of(run_id).get(cell, ()))
        return remeasuring.one_round_an_engine(Evidence(cell, run_id, jobs))


def _cells_in(request: Json) -> dict[str, PlannedCell]:
    return {cell["name"]: PlannedCell(**cell) for cell in request.get("cells", ())}


def _by_stored_times(cell: PlannedCell, why: str) -> PlannedCell:
    return cell.model_copy(update={"note": f"Judged by the baseline's stored times, since {why}."})


def _with_engines(
    cell: PlannedCell, engines: Sequence[remeasuring.StoredEngine], job: Job
) -> PlannedCell:
    """Has a cell measure stored engines, on the toolchain and kind of GPU that `job` had."""
    assert cell.own
    if not (engines and job.toolchain):
        return cell
    route = cell.own.route.narrowed(Route(on={"toolchain": job.toolchain.name}, gpu_name=job.gpu))
    own = cell.own.model_copy(update={"engines": engines, "route": route})
    return cell.model_copy(update={"own": own})


def first_waves(planned: Sequence[CellWave]) -> list[CellWave]:
    """Gives each cell its first rounds. A cell that others are judged against keeps up with them."""
    cells, counts = {each.cell.name: each.cell for each in planned}, Counter[str]()
    for name, cell in cells.items():
        if (other := cells.get(cell.against or "")) and other.own:
            cell = cells[name] = cell.model_copy(update={"baseline_spreads": other.own.spreads})
        for each in [cell, other] if other and other.budget else [cell]:
            counts[each.name] = max(counts[each.name], _first_wave(cell))
    return [
        replace(each, cell=cell, numbers=range(1, 1 + counts[cell.name]))
        for each, cell in zip(planned, cells.values(), strict=True)
    ]


def _first_wave(cell: PlannedCell) -> int:
    if not (cell.own and cell.budget):
        return 1
    if not cell.is_compared:
        return cell.budget.least
    policy = with_spreads(Policy(cell.threshold), cell.own.spreads, cell.baseline_spreads)
    if cell.measures_its_baseline:
        policy = remeasuring.for_same_engines(policy)
    return cell.budget.first_wave(policy)
