"""Decides, for each cell, what is built tonight and what is only measured again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from trtq.service.cells import by_cell
from trtq.service.decisions.suite.cells import CellWave, PlannedCell, Source
from trtq.service.decisions.suite.file import SuiteCell
from trtq.service.decisions.suite.trial_rules import BaselineRules
from trtq.service.planning.placement import FleetView, Place
from trtq.service.planning.requests import Request
from trtq.service.rounds import remeasuring
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.past_spreads import Conditions, PastSpread, Spreads, with_spreads
from trtq.service.rounds.stopping import Budget
from trtq.shared.model.results import Job
from trtq.shared.model.routing import Route
from trtq.shared.model.specs import Spec
from trtq.shared.stats.policy import Policy
from trtq.shared.values import Json
from trtq.storage.store import Store

_STORED = "Judged by the baseline's stored times, since {}."
_OTHER_STATE = (
    "The baseline was stored in another state of the GPU, so it was measured again. Until a run is "
    "promoted (trtq baseline promote), a change of driver or host goes unseen."
)


class _StoredRun(NamedTuple):
    cells: dict[str, PlannedCell]
    jobs: dict[str, list[Job]]


class CellPlanner:
    """Plans cells by their baselines and their last run."""

    def __init__(self, store: Store, fleet: FleetView, suite: str, trial: bool) -> None:
        self._store, self._trial, self._spreads = store, trial, Spreads(store)
        self.offers = fleet.live or fleet.registered
        baselines = store.baselines
        self._baseline_runs = {each.cell: each.run_id for each in baselines.list(suite)}
        self.last_points = {point.cell: point for point in baselines.latest_points(suite)}
        self._runs: dict[str, _StoredRun] = {}

    def rules(self, cell: SuiteCell) -> BaselineRules | None:
        """The rules of the cell's baseline, or else of the baseline of the cell that it is held against."""
        run_id = self._baseline_runs.get(cell.name) or self._baseline_runs.get(cell.against or "")
        run = self._run(run_id) if run_id else None
        if not (run and cell.name in run.cells and (jobs := run.jobs.get(cell.name))):
            return None
        return BaselineRules(run.cells[cell.name], self._store.records.spec(jobs[-1].id))

    def judged_cells(self) -> list[str]:
        """The cells that have a baseline, and those that its run judged against such a cell."""
        runs = self._baseline_runs
        return [
            name
            for run_id in dict.fromkeys(runs.values())
            for name, cell in self._run(run_id).cells.items()
            if run_id == runs.get(name, runs.get(cell.against or ""))
        ]

    def first_waves(self, cells: Sequence[CellWave]) -> list[CellWave]:
        """Gives cells that have been `planned` their first rounds."""
        waves = {each.cell.name: each for each in cells}
        for name, own in waves.items():
            cell, other = own.cell, waves.get(own.cell.against or "")
            if other and other.cell.own:
                cell = cell.model_copy(update={"baseline_spreads": other.cell.own.spreads})
            count = max(_first_wave(cell), len(own.numbers))
            waves[name] = replace(own, cell=cell, numbers=range(1, 1 + count))
            # A cell that others are judged against keeps up with them.
            if other and other.cell.budget and len(other.numbers) < count:
                waves[other.cell.name] = replace(other, numbers=range(1, 1 + count))
        return list(waves.values())

    def planned(self, cell: PlannedCell, request: Request, place: Place, rebuild: bool) -> CellWave:
        """Says where a cell's rounds come from, and what they are held against."""
        route = place.route
        if place.no_gpu:
            cell = cell.model_copy(update={"own": Source(route=route), "budget": None})
            return CellWave(cell, range(0), request, no_gpu=True)
        spreads = self._spreads_of(cell.name, request.name, request.spec, route)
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
        return CellWave(cell, range(0), request, baseline)

    def _spreads_of(
        self, cell: str, model: str, spec: Spec, route: Route
    ) -> tuple[PastSpread, ...]:
        """Past spreads in last night's state of the GPU: a host that could not switch it hardly will."""
        point = self.last_points.get(cell)
        as_loaded = point is not None and point.state == "as loaded"
        return self._spreads.expected(model, spec, route, self.offers, as_loaded)

    def _with_baseline(
        self, cell: PlannedCell, asked: Spec, rebuild: bool, run_id: str
    ) -> tuple[PlannedCell, Request | None]:
        stored = self._rounds(run_id, cell.name)
        job, benchmark = stored.counted[0]
        spec = self._store.records.spec(job.id)
        changes: Json = {
            "baseline_run": run_id,
            "baseline_spreads": self._spreads.measured(stored),
            "unchanged": self._asks_for_the_same(cell, asked, job),
        }
        cell = cell.model_copy(update=changes)
        assert cell.own
        engines = remeasuring.engines_in_store(self._store, stored)
        route = remeasuring.route_to_measure(self._store, job, spec)
        states = {each.conditions.mode.state for each in cell.own.spreads if each.conditions}
        same_state = states == {benchmark.mode.state}
        if job.engine_id and not engines:
            return _noted(cell, _STORED.format("its engines are gone from the store")), None
        if cell.unchanged and same_state and not (rebuild and engines):
            own_engines = {"measures_its_baseline": bool(engines)}
            return _with_engines(cell, engines, job).model_copy(update=own_engines), None
        if why := self._why_not_beside(cell.own, job, route):
            return _noted(cell, _STORED.format(why)), None
        can_build = not engines or remeasuring.can_rebuild(self._store, engines[0].id)
        changes = {
            "beside": Source(route=route, engines=engines, can_build=can_build),
            "baseline_spreads": self._spreads_of(cell.name, job.model, spec, route),
            "note": None if same_state else _OTHER_STATE,
        }
        if not can_build and cell.budget:
            most = min(cell.budget.most, len(engines))
            changes["budget"] = Budget(least=min(cell.budget.least, most), most=most)
        priority = asked.options.priority
        request = remeasuring.request_to_remeasure(job.model, spec, route, priority=priority)
        return cell.model_copy(update=changes), request

    def _why_not_beside(self, own: Source, job: Job, route: Route) -> str | None:
        able = [offer for offer in self.offers if own.route.admits(offer)]
        if any(map(route.admits, able)):
            return None
        if not able:
            return "no worker was there when the run was planned"
        if job.toolchain and all((offer.gpu and offer.gpu.name) != job.gpu for offer in able):
            return f"it was measured on another kind of GPU, {job.gpu}"
        return f"no worker for this cell also has what the baseline needs ({route.describe()})"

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

    def _run(self, run_id: str) -> _StoredRun:
        if run_id not in self._runs:
            run = self._store.records.run(run_id)
            cells = {cell["name"]: PlannedCell(**cell) for cell in run.request.get("cells", ())}
            self._runs[run_id] = _StoredRun(cells, by_cell(run.jobs))
        return self._runs[run_id]

    def _rounds(self, run_id: str, cell: str) -> Evidence:
        jobs = self._run(run_id).jobs.get(cell, ())
        return remeasuring.one_round_an_engine(Evidence(cell, run_id, tuple(jobs)))


def _noted(cell: PlannedCell, note: str) -> PlannedCell:
    return cell.model_copy(update={"note": note})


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


def _first_wave(cell: PlannedCell) -> int:
    if not (cell.own and cell.budget):
        return 1
    if not cell.is_compared:
        return cell.budget.least
    policy = with_spreads(Policy(cell.threshold), cell.own.spreads, cell.baseline_spreads)
    if cell.measures_its_baseline:
        policy = remeasuring.for_same_engines(policy)
    return cell.budget.first_wave(policy)
