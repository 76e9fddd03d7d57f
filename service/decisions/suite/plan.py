"""Gives a suite's open cells more rounds, wave by wave. Then judges all, and records their history."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from trtq.service.decisions.entry import CellFindings, DecisionEntry
from trtq.service.decisions.plan import Plan
from trtq.service.decisions.repetition import Repetition, command
from trtq.service.decisions.suite.cells import CellWave, PlannedCell, jobs_of_waves
from trtq.service.decisions.suite.result import CellResult, SuiteResult
from trtq.service.decisions.suite.timing import CellEvidence
from trtq.service.decisions.suite.verdicts import can_be_baseline, judge_cell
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

_NOT_THE_OWNER = "another user started the suite. An admin can set one: trtq baseline promote {:.8}"
_DRIFT = (
    "The baseline itself measures {:+.0%} against its stored times, so the driver or the host has "
    "changed. The verdict leaves that out."
)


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
        cells = [self._gathered(results, cell, current.get(cell.name)) for cell in self.cells]
        outputs = OutputComparer(results.store, as_baseline=run.trial)
        judged = [judge_cell(cell, outputs, run.trial) for cell in cells]
        # A run that was cancelled only shows what it has.
        if not run.error and (waves := _next_waves(results, cells, judged)):
            rounds = counted(sum(len(each.numbers) for each in waves), "round")
            said = f"Adding {rounds} to {counted(len(waves), 'cell')} of {len(cells):,}."
            return MoreJobs(jobs_of_waves(waves, results.live_workers), messages=[said])
        return self._decided(results, cells, judged, baseline_runs)

    def _while_waiting(self, results: Results) -> MoreJobs:
        """Drops the rounds that wait for a worker that has gone, where another could run them."""
        if not results.stranded:
            return MoreJobs()
        moved = "The worker can no longer run these rounds, so they move to another."
        drops = [
            Drop(job.id, NOT_NEEDED.model_copy(update={"message": moved}))
            for cell in self.cells
            if cell.own and any(map(cell.own.route.admits, results.live_workers))
            for job in (*results.cell(cell.name), *results.cell(cell.name + BESIDE))
            if job.status in LIVE and "worker" in (route := results.routes[job.id]).on
            if not any(map(route.admits, results.live_workers))
        ]
        return MoreJobs(drops=drops, messages=[moved] if drops else [])

    def _gathered(
        self, results: Results, cell: PlannedCell, current_baseline: str | None
    ) -> CellEvidence:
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
                label = f"{baseline.label}, measured again"
                beside = replace(baseline, label=label, run_id=results.run_id, jobs=tuple(jobs))
        own = evidence(results.run_id, cell.name)
        return CellEvidence(cell, own, baseline, beside, len(self.cells))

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
            why = "a trial sets none." if run.trial else _NOT_THE_OWNER.format(run.id)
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
        points = [_point(run, *each) for each in zip(cells, judged, strict=True)]
        first = {"name": self.suite, "run_id": run.id, "user": run.user, "note": "first run"}
        firsts = [
            Baseline(cell=cell.plan.name, set_at=results.now, **first)
            for cell in cells
            if self.sets_baselines and not cell.plan.is_compared and can_be_baseline(cell.own.jobs)
        ]
        return Decided(result, points=points, first_baselines=firsts)


def _next_waves(
    results: Results, cells: Sequence[CellEvidence], judged: Sequence[CellResult]
) -> list[CellWave]:
    more, have = Counter[str](), {cell.plan.name: len(cell.own.counted) for cell in cells}
    for cell, result in zip(cells, judged, strict=True):
        hopeless = result.verdict in ("broken", "incomparable", "skipped") or cell.builds.gap
        if not hopeless and cell.more:
            # A cell that this one is judged against keeps up with it.
            for name in filter(None, (result.name, cell.plan.against)):
                more[name] = max(more[name], have[result.name] + cell.more - have[name])
    return [wave for cell in cells if (wave := _next_wave(results, cell, more[cell.plan.name]))]


def _next_wave(results: Results, cell: CellEvidence, more: int) -> CellWave | None:
    plan, beside = cell.plan, cell.beside and one_round_an_engine(cell.beside)
    halted = cell.builds.gap or cell.builds.failure or (beside and beside.gap)
    more = min(more, plan.rounds.room([not each.disturbed for _, each in cell.own.measured]))
    if halted or not (more and plan.own):
        return None
    store, newest, baseline = results.store, cell.own.jobs[-1], None
    request = request_to_remeasure(store, newest, plan.own.route)
    if plan.beside and cell.baseline and cell.beside and _can_be_measured(cell.beside):
        stored, priority = cell.baseline.counted[0][0], request.spec.options.priority
        baseline = request_to_remeasure(store, stored, plan.beside.route, priority=priority)
    return CellWave(
        plan,
        request,
        baseline,
        range(newest.round + 1, newest.round + 1 + more),
        worker=results.routes[newest.id].on.get("worker"),
        lost={job.engine_id for job in cell.own.jobs if is_lost(job)},
    )


def _can_be_measured(beside: Evidence) -> bool:
    """False if the baseline fails tonight, or every engine of it that was tried is gone."""
    return not beside.failure and (bool(beside.measured) or not any(map(is_lost, beside.jobs)))


def _remark(cell: CellEvidence, result: CellResult) -> str | None:
    """Why it was not measured as planned, or else what the plan said of it."""
    if any(map(is_lost, cell.own.jobs)) and result.builds:
        return "Kept engines are gone from the store, so new ones were built."
    if not (cell.beside and result.basis == "stored" and result.rounds):
        return cell.plan.note
    why = cell.beside.failure or "its engines are gone from the store, or no round of it counted"
    return f"Judged by the baseline's stored times, since it could not be measured tonight: {why}."


def _notes(cells: Sequence[CellEvidence], judged: Sequence[CellResult]) -> tuple[str, ...]:
    """One note for all the cells that have the same remark."""
    names: dict[str, list[str]] = {}
    for cell, result in zip(cells, judged, strict=True):
        drift = _DRIFT.format(result.drift) if result.drift else None
        for text in filter(None, [*result.changed_rules, _remark(cell, result), drift]):
            names.setdefault(text, []).append(result.name)
    return tuple(f"{quoted(each, 3)}: {text}" for text, each in names.items())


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
    is_news, is_nightly = False, True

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
