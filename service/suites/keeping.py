"""Decides, for each cell, what is built tonight and what is only measured again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from trtq.service.decisions.evidence import by_cell
from trtq.service.decisions.sources import (
    KeptEngine,
    can_be_built_again,
    kept_engines,
    request_like,
    route_to_measure,
)
from trtq.service.decisions.spreads import Spreads, expected_conditions
from trtq.service.decisions.waves import Order, PlannedCell, Source
from trtq.service.planning.placement import FleetView, Place
from trtq.service.planning.requests import Request
from trtq.service.suites.trial_rules import BaselineRules
from trtq.shared.formats.suite_file import SuiteCell
from trtq.shared.model.results import Job
from trtq.shared.model.routing import Route
from trtq.shared.model.specs import Spec
from trtq.shared.stats import Policy
from trtq.shared.stats.evidence import Evidence
from trtq.shared.stats.kept import for_same_engines, one_round_an_engine
from trtq.shared.stats.known import NOTHING_KNOWN, Conditions, KnownSpread, informed
from trtq.shared.stats.references import Budget
from trtq.shared.stats.stopping import first_wave
from trtq.storage.baselines import Baselines
from trtq.storage.store import Store

_STORED = "Judged by the baseline's stored times, since {}."
_OTHER_STATE = (
    "The baseline was stored in another state of the GPU, so it was measured again. Until a run is "
    "promoted (trtq baseline promote), a change of driver or host goes unseen."
)


@dataclass(frozen=True)
class Wanted:
    """A cell as its file asks for it."""

    cell: PlannedCell
    request: Request
    place: Place
    rebuild: bool


class _StoredRun(NamedTuple):
    cells: dict[str, PlannedCell]
    jobs: dict[str, list[Job]]


class Keeper:
    def __init__(self, store: Store, fleet: FleetView, suite: str, trial: bool) -> None:
        self._store, self._trial, self._spreads = store, trial, Spreads(store)
        self.offers = fleet.live or fleet.known
        baselines = Baselines(store.database)
        self._baseline_runs = {each.cell: each.run_id for each in baselines.list(suite)}
        self.last_points = {point.cell: point for point in baselines.latest_points(suite)}
        self._runs: dict[str, _StoredRun] = {}

    def rules(self, cell: SuiteCell) -> BaselineRules | None:
        """Those that its baseline was run under, or else the baseline of the cell it is held against."""
        run_id = self._baseline_runs.get(cell.name) or self._baseline_runs.get(cell.against or "")
        run = self._run(run_id) if run_id else None
        if not (run and cell.name in run.cells and (jobs := run.jobs.get(cell.name))):
            return None
        return BaselineRules(run.cells[cell.name], self._store.records.spec(jobs[-1].id))

    def judged_cells(self) -> list[str]:
        """Those that have a baseline, and those that its run judged against such a cell."""
        runs = self._baseline_runs
        return [
            name
            for run_id in dict.fromkeys(runs.values())
            for name, cell in self._run(run_id).cells.items()
            if run_id == runs.get(name, runs.get(cell.against or ""))
        ]

    def first_orders(self, cells: Sequence[Wanted]) -> list[Order]:
        """Each cell's plan, with its first wave."""
        orders = {wanted.cell.name: self._planned(wanted) for wanted in cells}
        for name, order in orders.items():
            cell, other = order.cell, orders.get(order.cell.against or "")
            if other and other.cell.own:
                cell = cell.model_copy(update={"baseline_known": other.cell.own.known})
            count = max(_first_wave(cell), len(order.numbers))
            orders[name] = replace(order, cell=cell, numbers=range(1, 1 + count))
            # A cell that others are judged against keeps up with them.
            if other and other.cell.budget and len(other.numbers) < count:
                orders[other.cell.name] = replace(other, numbers=range(1, 1 + count))
        return list(orders.values())

    def _planned(self, wanted: Wanted) -> Order:
        cell, request, route = wanted.cell, wanted.request, wanted.place.route
        if wanted.place.no_gpu:
            cell = cell.model_copy(update={"own": Source(route=route), "budget": None})
            return Order(cell, range(0), request, no_gpu=True)
        known = self._known(cell.name, request.name, request.spec, route)
        cell, baseline = cell.model_copy(update={"own": Source(route=route, known=known)}), None
        if not cell.against and (run_id := self._baseline_runs.get(cell.name)):
            cell, baseline = self._with_baseline(replace(wanted, cell=cell), run_id)
        elif not cell.against:
            # A new baseline gets the whole budget. A trial sets none, and only shows that it runs.
            assert cell.budget
            least = 1 if self._trial else cell.budget.most
            cell = cell.model_copy(update={"budget": Budget(least=least, most=cell.budget.most)})
        compared = cell.against or cell.baseline_run
        if compared and not (wanted.rebuild or cell.measures_its_baseline):
            cell = self._with_last_engines(replace(wanted, cell=cell))
        return Order(cell, range(0), request, baseline)

    def _known(self, cell: str, model: str, spec: Spec, route: Route) -> tuple[KnownSpread, ...]:
        """A host that could not switch the GPU's state last night will hardly manage it tonight."""
        point = self.last_points.get(cell)
        as_loaded = point is not None and point.state == "as loaded"
        return self._spreads.expected(model, spec, route, self.offers, as_loaded)

    def _with_baseline(self, wanted: Wanted, run_id: str) -> tuple[PlannedCell, Request | None]:
        stored = self._rounds(run_id, wanted.cell.name)
        job, benchmark = stored.counted[0]
        spec = self._store.records.spec(job.id)
        cell = wanted.cell.model_copy(
            update={
                "baseline_run": run_id,
                "baseline_known": (self._spreads.measured(stored),),
                "unchanged": self._asks_for_the_same(wanted, job),
            }
        )
        assert cell.own
        kept, route = kept_engines(self._store, stored), route_to_measure(self._store, job, spec)
        states = {known.conditions.mode.state for known in cell.own.known if known.conditions}
        same_state = states == {benchmark.mode.state}
        if job.engine_id and not kept:
            return _noted(cell, _STORED.format("its engines are gone from the store")), None
        if cell.unchanged and same_state and not (wanted.rebuild and kept):
            own_engines = {"measures_its_baseline": bool(kept)}
            return _keeping(cell, kept, job).model_copy(update=own_engines), None
        if why := self._why_not_beside(cell.own, job, route):
            return _noted(cell, _STORED.format(why)), None
        can_build = not kept or can_be_built_again(self._store.records.engine(kept[0].id))
        changes = {
            "again": Source(route=route, kept=kept, can_build=can_build),
            "baseline_known": self._known(cell.name, job.model, spec, route),
            "note": None if same_state else _OTHER_STATE,
        }
        if not can_build and cell.budget:
            most = min(cell.budget.most, len(kept))
            changes["budget"] = Budget(least=min(cell.budget.least, most), most=most)
        priority = wanted.request.spec.options.priority
        return cell.model_copy(update=changes), request_like(
            job.model, spec, route, priority=priority
        )

    def _why_not_beside(self, own: Source, job: Job, route: Route) -> str | None:
        able = [offer for offer in self.offers if own.route.admits(offer)]
        if any(map(route.admits, able)):
            return None
        if not able:
            return "no worker was there when the run was planned"
        if job.toolchain and all((offer.gpu and offer.gpu.name) != job.gpu for offer in able):
            return f"it was measured on another kind of GPU, {job.gpu}"
        return f"no worker for this cell also has what the baseline needs ({route.describe()})"

    def _with_last_engines(self, wanted: Wanted) -> PlannedCell:
        """A cell that differs from its baseline may still be as it was last night."""
        cell, point = wanted.cell, self.last_points.get(wanted.cell.name)
        if point is None or point.run_id == cell.baseline_run or point.verdict == "broken":
            return cell
        last = self._rounds(point.run_id, cell.name)
        if not (last.counted and self._asks_for_the_same(wanted, job := last.counted[0][0])):
            return cell
        on_the_other_side = {engine.id for engine in cell.again.kept} if cell.again else set()
        kept = tuple(e for e in kept_engines(self._store, last) if e.id not in on_the_other_side)
        return _keeping(cell, kept, job)

    def _asks_for_the_same(self, wanted: Wanted, job: Job) -> bool:
        """The model, its build options, the toolchain and the kind of GPU are as the job had them."""
        spec, own = wanted.request.spec, wanted.cell.own
        assert own and job.benchmark
        then = Conditions.of(job, job.benchmark).model_dump(exclude={"mode"})
        now = expected_conditions(spec, own.route, self.offers)
        if [conditions.model_dump(exclude={"mode"}) for conditions in now] != [then]:
            return False
        if not job.engine_id:
            return self._store.records.spec(job.id).recipe == spec.recipe
        engine = self._store.records.engine(job.engine_id)
        return can_be_built_again(engine) and engine.spec.recipe == spec.recipe

    def _run(self, run_id: str) -> _StoredRun:
        if run_id not in self._runs:
            run = self._store.records.run(run_id)
            cells = {cell["name"]: PlannedCell(**cell) for cell in run.request.get("cells", ())}
            self._runs[run_id] = _StoredRun(cells, by_cell(run.jobs))
        return self._runs[run_id]

    def _rounds(self, run_id: str, cell: str) -> Evidence:
        jobs = self._run(run_id).jobs.get(cell, ())
        return one_round_an_engine(Evidence(cell, run_id, tuple(jobs)))


def _noted(cell: PlannedCell, note: str) -> PlannedCell:
    return cell.model_copy(update={"note": note})


def _keeping(cell: PlannedCell, kept: tuple[KeptEngine, ...], job: Job) -> PlannedCell:
    assert cell.own
    if not (kept and job.toolchain):
        return cell
    route = cell.own.route.narrowed(Route(on={"toolchain": job.toolchain.name}, gpu_name=job.gpu))
    own = cell.own.model_copy(update={"kept": kept, "route": route})
    return cell.model_copy(update={"own": own})


def _first_wave(cell: PlannedCell) -> int:
    if not (cell.own and cell.budget):
        return 1
    if not (cell.against or cell.baseline_run):
        return cell.budget.least
    sides = [*(cell.own.known or [NOTHING_KNOWN]), *(cell.baseline_known or [NOTHING_KNOWN])]
    policy = informed(Policy(cell.threshold), *sides)
    if cell.measures_its_baseline:
        policy = for_same_engines(policy)
    return max(first_wave(policy, cell.budget.most), cell.budget.least)
