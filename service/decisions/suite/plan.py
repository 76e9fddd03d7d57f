"""Gives a suite's open cells more rounds, wave by wave. Then judges all, and records their history."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from trtq.service.decisions.entry import CellFindings, DecisionEntry
from trtq.service.decisions.plan import Plan
from trtq.service.decisions.repetition import Repetition, command
from trtq.service.decisions.suite.cells import CellWave, PlannedCell, jobs_of_waves
from trtq.service.decisions.suite.result import CellResult, SuiteResult
from trtq.service.decisions.suite.timing import CellEvidence
from trtq.service.decisions.suite.verdicts import can_be_baseline, look_at_cells
from trtq.service.results import Results
from trtq.service.rounds.evidence import Evidence, evidence_of
from trtq.service.rounds.outputs import OutputComparer
from trtq.service.rounds.remeasuring import is_lost, one_round_an_engine, request_to_remeasure
from trtq.shared.model.decisions import BESIDE
from trtq.shared.model.results import LIVE, NOT_NEEDED, Job, Run
from trtq.shared.model.suites import Baseline, HistoryPoint
from trtq.shared.text import counted, quoted
from trtq.storage.plans import Decided, Drop, MoreJobs
from trtq.storage.store import Store


class SuitePlan(Plan):
    kind = "suite"

    cells: tuple[PlannedCell, ...]
    suite: str
    """The name of its baselines and history."""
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
            for baseline in results.store.baselines.list(self.suite)
            if baseline.cell and baseline.run_id != run.id
        }
        # A trial is held to the rules of the baselines that it was planned with, and knows no others.
        current = {} if run.trial else baseline_runs
        cells = [_gathered(results, cell, current.get(cell.name)) for cell in self.cells]
        compare = partial(OutputComparer(results.store).compare, as_baseline=run.trial)
        looks = look_at_cells(cells, compare)
        more = {look.result.name: look.more for look in looks}
        # A run that was cancelled only shows what it has.
        if not run.error and (waves := self._next_waves(results, cells, more)):
            rounds = counted(sum(len(each.numbers) for each in waves), "round")
            said = f"Adding {rounds} to {counted(len(waves), 'cell')} of {len(cells):,}."
            return MoreJobs(jobs_of_waves(waves, results.live_workers), messages=[said])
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

    def _next_waves(
        self, results: Results, cells: Sequence[CellEvidence], more: dict[str, int]
    ) -> list[CellWave]:
        have = {cell.plan.name: len(cell.own.counted) for cell in cells}
        for cell in self.cells:
            if cell.against and more[cell.name]:
                lacking = have[cell.name] + more[cell.name] - have[cell.against]
                more[cell.against] = max(more[cell.against], lacking)
        found = (_next_wave(results, cell, more[cell.plan.name]) for cell in cells)
        return list(filter(None, found))

    def _decided(
        self,
        results: Results,
        cells: Sequence[CellEvidence],
        judged: list[CellResult],
        baseline_runs: Mapping[str, str],
    ) -> Decided:
        run, planned = results.run, {cell.name for cell in self.cells}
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
        result = SuiteResult(
            id=run.id,
            name=self.suite,
            cells=(*judged, *gone),
            notes=run.notes + _notes(cells, judged),
            trial=run.trial,
            whole=self.whole,
            sets_baselines=self.sets_baselines,
            commit=run.commit,
            tags=run.tags,
        )
        if run.trial:
            return Decided(result)
        first = {"name": self.suite, "run_id": run.id, "user": run.user, "note": "first run"}
        return Decided(
            result,
            points=[_point(run, *each) for each in zip(cells, judged, strict=True)],
            first_baselines=[
                Baseline(cell=cell.plan.name, set_at=results.now, **first)
                for cell in cells
                if self.sets_baselines
                and not cell.plan.is_compared
                and can_be_baseline(cell.own.jobs)
            ],
        )


def _gathered(results: Results, cell: PlannedCell, current_baseline: str | None) -> CellEvidence:
    def evidence(run_id: str, name: str) -> Evidence:
        # A night that fails on the baseline's engines must not fail the nights after the cure.
        found = evidence_of(results.store, f"{run_id[:8]} ({name})", results.cell(name, run_id))
        return replace(found, own_checks_only=True)

    baseline = beside = None
    if cell.against:
        baseline = one_round_an_engine(evidence(results.run_id, cell.against))
    elif baseline_run := cell.baseline_run or current_baseline:
        baseline = one_round_an_engine(evidence(baseline_run, cell.name))
        if jobs := results.cell(cell.name + BESIDE):
            beside = replace(baseline, jobs=tuple(jobs))
    own = evidence(results.run_id, cell.name)
    return CellEvidence(cell, own, baseline, beside, results.run.trial)


def _next_wave(results: Results, cell: CellEvidence, more: int) -> CellWave | None:
    plan, beside = cell.plan, cell.beside and one_round_an_engine(cell.beside)
    halted = cell.builds.gap or cell.builds.failure or (beside and beside.gap)
    more = min(more, plan.rounds.room([not each.disturbed for _, each in cell.own.measured]))
    if halted or not (more and plan.own):
        return None
    newest, spec_of = cell.own.jobs[-1], results.store.records.spec
    request = request_to_remeasure(newest.model, spec_of(newest.id), plan.own.route)
    baseline = None
    if plan.beside and cell.baseline and _can_be_measured(cell.beside):
        stored, priority = cell.baseline.counted[0][0], request.spec.options.priority
        baseline = request_to_remeasure(
            stored.model, spec_of(stored.id), plan.beside.route, priority=priority
        )
    return CellWave(
        plan,
        range(newest.round + 1, newest.round + 1 + more),
        request,
        baseline,
        worker=results.routes[newest.id].on.get("worker"),
        lost={job.engine_id for job in cell.own.jobs if is_lost(job)},
    )


def _can_be_measured(beside: Evidence | None) -> bool:
    """False if the baseline fails tonight, or every engine of it that was tried is gone."""
    if beside is None or beside.failure:
        return False
    return bool(beside.measured) or not any(map(is_lost, beside.jobs))


def _remark(cell: CellEvidence, result: CellResult) -> str | None:
    """Why it was not measured as planned, or else what the plan said of it."""
    if any(map(is_lost, cell.own.jobs)) and result.builds:
        return "Kept engines are gone from the store, so new ones were built."
    if not (cell.beside and result.basis == "stored" and result.rounds):
        return cell.plan.note
    why = "its engines are gone from the store"
    if not any(map(is_lost, cell.beside.jobs)):
        why = cell.beside.failure or "none of its rounds ran beside the cell's and counted"
    return f"Judged by the baseline's stored times, since it could not be measured tonight: {why}."


def _notes(cells: Sequence[CellEvidence], judged: Sequence[CellResult]) -> tuple[str, ...]:
    """One note for all the cells that have the same remark."""
    names: dict[str, list[str]] = {}
    for cell, result in zip(cells, judged, strict=True):
        drift = _drift_note(result.drift) if result.drift else None
        for text in filter(None, [*result.changed_rules, _remark(cell, result), drift]):
            names.setdefault(text, []).append(result.name)
    return tuple(f"{quoted(each, 3)}: {text}" for text, each in names.items())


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
        cell=result.name,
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


class SuiteEntry(DecisionEntry[SuiteResult]):
    plan, result = SuitePlan, SuiteResult
    shows_partial_decision = True
    is_news = False  # Each suite has a row of its own.

    def jobs_of(self, run: Run, result: SuiteResult) -> Sequence[Job]:
        regressed = [c.comparison for c in result.cells if c.verdict in ("slower", "broken")]
        ids = {id for found in regressed if found for id in found.candidate.job_ids}
        return [job for job in run.jobs if job.id in ids]

    def about_cell(self, run: Run, result: SuiteResult | None, cell: str) -> CellFindings:
        if result is None:
            skipped = {each["name"]: each.get("skipped") for each in run.request.get("cells", ())}
            why = skipped.get(cell)
            return CellFindings(("skipped", f"Not run: {why}") if why else None)
        if not (found := next((each for each in result.cells if each.name == cell), None)):
            return CellFindings()
        said = found.comparison and found.comparison.verdict == found.verdict
        ruling = None if said else (found.verdict, found.reason)
        return CellFindings(ruling, found.comparison, None if run.trial else result.name)

    def repeat(self, store: Store, run: Run) -> Repetition | None:
        if not (file := run.request.get("file")):
            return None
        words = ["suite", "run", file, *["--trial"] * run.trial]
        plan = SuitePlan.of_run(store, run.id)
        for cell in plan.cells if plan and not plan.whole else ():
            words += ["--cell", cell.name]
        return command(words, {}, "Flags that overrode the file are not kept.")
