"""Gives a suite's open cells more rounds, wave by wave. Then judges all, and records their history."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from trtq.service.decisions.plan import Plan
from trtq.service.decisions.results import Results
from trtq.service.decisions.sources import request_like
from trtq.service.decisions.waves import Order, PlannedCell, wave
from trtq.shared.model.decisions import BESIDE, CellResult, SuiteResult
from trtq.shared.model.results import LIVE, NOT_NEEDED, Run
from trtq.shared.model.suites import Baseline, HistoryPoint
from trtq.shared.stats.cells import can_be_baseline, look_at_cells
from trtq.shared.stats.evidence import Evidence
from trtq.shared.stats.kept import is_lost, one_round_an_engine
from trtq.shared.stats.references import CellEvidence
from trtq.shared.text import counted, quoted
from trtq.storage.plans import Decided, Drop, MoreJobs

# A GPU that spoils this many rounds in a row will spoil the next one too.
_MOST_SPOILT = 3


class SuitePlan(Plan):
    kind = "suite"
    shows_partial_decision = True

    cells: tuple[PlannedCell, ...]
    suite: str | None = None
    """The name of its baselines and history. None where that is the run's name."""
    whole: bool = True
    """False if only some cells of the file were asked for."""
    left_out: tuple[str, ...] = ()
    """The cells that a trial would have been judged on, had its file kept them."""
    sets_baselines: bool = True
    """False if it is somebody else's suite."""

    def step(self, results: Results) -> MoreJobs | Decided:
        if results.live:
            return self._while_waiting(results)
        run = results.run
        baseline_runs = {
            baseline.cell: baseline.run_id
            for baseline in results.baselines(self.suite or run.name)
            if baseline.cell and baseline.run_id != run.id
        }
        # A trial is held to the rules of the baselines that it was planned with, and knows no others.
        current = {} if run.trial else baseline_runs
        cells = [_gathered(results, cell, current.get(cell.name)) for cell in self.cells]
        looks = look_at_cells(cells, partial(results.compare_outputs, as_baseline=run.trial))
        more = {cell.name: look.more for cell, look in zip(self.cells, looks, strict=True)}
        # A run that was cancelled only shows what it has.
        if not run.error and (orders := self._orders(results, cells, more)):
            rounds = counted(sum(len(order.numbers) for order in orders), "round")
            said = f"Adding {rounds} to {counted(len(orders), 'cell')} of {len(cells):,}."
            return MoreJobs(wave(orders, results.live_workers), messages=[said])
        return self._decided(results, cells, [look.result for look in looks], baseline_runs)

    def _while_waiting(self, results: Results) -> MoreJobs:
        """Drops the rounds that wait for a worker that has gone, where another could run them."""
        if not results.stranded:
            return MoreJobs()
        jobs = [
            job
            for cell in self.cells
            if cell.own and any(map(cell.own.route.admits, results.live_workers))
            for job in (*results.cell(cell.name), *results.cell(cell.name + BESIDE))
            if job.status in LIVE
            and not any(map(results.routes[job.id].admits, results.live_workers))
        ]
        pinned = {job.id: name for job in jobs if (name := results.routes[job.id].on.get("worker"))}
        said = {
            name: f"{name} can no longer run them, so its rounds move." for name in pinned.values()
        }
        drops = [
            Drop(job_id, NOT_NEEDED.model_copy(update={"message": said[name]}))
            for job_id, name in pinned.items()
        ]
        return MoreJobs(drops=drops, messages=list(said.values()))

    def _orders(
        self, results: Results, cells: Sequence[CellEvidence], more: dict[str, int]
    ) -> list[Order]:
        have = {cell.name: len(cell.own.counted) for cell in cells}
        for cell in self.cells:
            if cell.against and more[cell.name]:
                lacking = have[cell.name] + more[cell.name] - have[cell.against]
                more[cell.against] = max(more[cell.against], lacking)
        found = (
            _order(results, planned, cell, more[cell.name])
            for planned, cell in zip(self.cells, cells, strict=True)
        )
        return [order for order in found if order]

    def _decided(
        self,
        results: Results,
        cells: Sequence[CellEvidence],
        judged: list[CellResult],
        baseline_runs: Mapping[str, str],
    ) -> Decided:
        run, planned = results.run, {cell.name for cell in self.cells}
        suite = self.suite or run.name
        left = "It has a baseline, and has left the suite. Promoting this run drops it."
        gone = [
            CellResult(name=name, verdict="missing", reason=left)
            for name in dict.fromkeys([*(baseline_runs if self.whole else ()), *self.left_out])
            if name not in planned
        ]
        if run.trial or not self.sets_baselines:
            stranger = (
                f"another user started the suite. An admin can: trtq baseline promote {run.id[:8]}"
            )
            why = "a trial sets none." if run.trial else f"this run sets none, since {stranger}"
            unjudged = {"reason": f"It has no baseline, and {why}"}
            judged = [c.model_copy(update=unjudged) if c.verdict == "new" else c for c in judged]
        remarks = [_remark(*each) for each in zip(self.cells, cells, judged, strict=True)]
        result = SuiteResult(
            id=run.id,
            name=suite,
            cells=(*judged, *gone),
            notes=run.notes + _notes(judged, remarks),
            trial=run.trial,
            whole=self.whole,
            sets_baselines=self.sets_baselines,
            commit=run.commit,
            tags=run.tags,
        )
        if run.trial:
            return Decided(result)
        first = {"name": suite, "run_id": run.id, "user": run.user, "note": "first run"}
        return Decided(
            result,
            points=[_point(run, *each) for each in zip(cells, judged, strict=True)],
            first_baselines=[
                Baseline(cell=cell.name, set_at=results.now, **first)
                for cell, evidence in zip(self.cells, cells, strict=True)
                if not (cell.against or cell.baseline_run) and can_be_baseline(evidence.builds)
                if self.sets_baselines
            ],
        )


def _gathered(results: Results, cell: PlannedCell, current_baseline: str | None) -> CellEvidence:
    def evidence(run_id: str, name: str) -> Evidence:
        return results.evidence(f"{run_id[:8]} ({name})", results.cell(name, run_id))

    baseline = again = None
    if cell.against:
        baseline = one_round_an_engine(evidence(results.run_id, cell.against))
    elif baseline_run := cell.baseline_run or current_baseline:
        baseline = one_round_an_engine(evidence(baseline_run, cell.name))
        if jobs := results.cell(cell.name + BESIDE):
            again = replace(baseline, jobs=tuple(jobs))
    return CellEvidence(
        cell.name,
        evidence(results.run_id, cell.name),
        baseline,
        cell.threshold,
        again,
        cell.budget,
        known=cell.own.known if cell.own else (),
        baseline_known=cell.baseline_known,
        unchanged=cell.unchanged,
        ignore_outputs=cell.ignore_outputs,
        skipped=cell.skipped,
        trial=results.run.trial,
        changed_rules=cell.changed_rules,
        incomparable=cell.incomparable,
    )


def _order(results: Results, planned: PlannedCell, cell: CellEvidence, more: int) -> Order | None:
    """Rounds that were set aside are made up for, up to twice the budget."""
    again = cell.again and one_round_an_engine(cell.again)
    halted = cell.builds.gap or cell.builds.failure or (again and again.gap)
    if not (more and planned.own and planned.budget) or halted:
        return None
    tried = [job for job, _ in cell.own.measured]
    last = {job.id for job in tried[-_MOST_SPOILT:]}
    spoilt = len(last) == _MOST_SPOILT and last.isdisjoint(job.id for job, _ in cell.own.counted)
    if spoilt or (more := min(more, 2 * planned.budget.most - len(tried))) < 1:
        return None
    newest = cell.own.jobs[-1]
    request = request_like(newest.model, results.spec(newest.id), planned.own.route)
    baseline = None
    if planned.again and cell.baseline and not _is_out_of_reach(cell.again):
        stored = cell.baseline.counted[0][0]
        priority = request.spec.options.priority
        baseline = request_like(
            stored.model, results.spec(stored.id), planned.again.route, priority=priority
        )
    return Order(
        planned,
        range(newest.round + 1, newest.round + 1 + more),
        request,
        baseline,
        worker=results.routes[newest.id].on.get("worker"),
        lost={job.engine_id for job in cell.own.jobs if is_lost(job)},
    )


def _is_out_of_reach(again: Evidence | None) -> bool:
    """The baseline fails tonight, or every engine of it that was tried is gone."""
    if again is None:
        return True
    return bool(again.failure) or (any(map(is_lost, again.jobs)) and not again.measured)


def _remark(planned: PlannedCell, cell: CellEvidence, result: CellResult) -> str | None:
    """Why it was not measured as planned, or else what the plan said of it."""
    if any(map(is_lost, cell.own.jobs)) and result.builds:
        return "Kept engines are gone from the store, so new ones were built."
    if not (cell.again and result.basis == "stored" and result.rounds):
        return planned.note
    why = "its engines are gone from the store"
    if not any(map(is_lost, cell.again.jobs)):
        why = cell.again.failure or "none of its rounds ran beside the cell's and counted"
    return f"Judged by the baseline's stored times, since it could not be measured tonight: {why}."


def _notes(judged: Sequence[CellResult], remarks: Sequence[str | None]) -> tuple[str, ...]:
    """One note for all the cells that have the same remark."""
    cells: dict[str, list[str]] = {}
    for result, remark in zip(judged, remarks, strict=True):
        drift = _drift_note(result.drift) if result.drift else None
        for text in filter(None, [*result.changed_rules, remark, drift]):
            cells.setdefault(text, []).append(result.name)
    return tuple(f"{quoted(names, 3)}: {text}" for text, names in cells.items())


def _drift_note(change: float) -> str:
    return (
        f"The baseline itself measures {change:+.0%} against its stored times, so the driver or "
        "the host has changed. The verdict leaves that out."
    )


def _point(run: Run, cell: CellEvidence, result: CellResult) -> HistoryPoint:
    own = cell.builds
    side = result.comparison.candidate if result.comparison else own.summary()
    return HistoryPoint(
        suite=run.name,
        cell=cell.name,
        run_id=run.id,
        at=run.created_at,
        commit=run.commit,
        verdict=result.verdict,
        rounds=side.rounds,
        ms=side.ms,
        interval_ms=side.interval_ms,
        toolchain=own.facts.get(("environment", "runtime")),
        gpu=own.facts.get(("environment", "GPU")),
        state=own.counted[0][1].mode.state if own.counted else None,
    )
