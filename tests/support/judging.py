"""Puts round medians through the code that judges a suite."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from support.seeding import H200, OLD, benchmark_columns
from trtq.service.decisions.suite.cells import PlannedCell, Source
from trtq.service.decisions.suite.timing import CellEvidence
from trtq.service.decisions.suite.verdicts import judge_cell
from trtq.service.rounds.comparison import OutputChange
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.past_spreads import Conditions, PastSpread, with_spreads
from trtq.service.rounds.remeasuring import for_same_engines
from trtq.service.rounds.stopping import Budget
from trtq.shared.model.results import Job
from trtq.shared.model.routing import Route
from trtq.shared.stats.policy import DEFAULT_POLICY, Policy
from trtq.shared.stats.spread import spread_among, spread_of

SCALE = int(os.environ.get("RATE_TRIALS", "1"))
NIGHTS = ("unchanged", "rebuilt", "new model", "new toolchain")
BUDGET = Budget(least=1, most=10)


def one_state_rounds():
    """By model. benchmarks/record_rounds.py writes the file, on a GPU."""
    return json.loads((Path(__file__).parents[1] / "data/timings-one-state.json").read_text())[
        "rounds"
    ]


def trials(count):
    return range(count * SCALE)


@cache
def _measured(ms):
    columns, _ = benchmark_columns(ms, OLD, H200, "attention", "x", True, 1)
    unset = "worker error gpu depends_on engine_id started_at finished_at"
    return Job(
        **columns["outcome"],
        **dict.fromkeys(unset.split()),
        **dict.fromkeys(["id", "run_id", "model", "cell", "precision"], ""),
        **dict.fromkeys(["attempts", "round", "priority"], 1),
        kind="benchmark",
        runtime="tensorrt",
        status="succeeded",
        progress=(),
        created_at=datetime.now(UTC),
    )


@cache
def _job(ms, number, run_id, built):
    """A round of an engine that its run built, or else of the first night's with that number."""
    engine = f"{run_id if built else 'first'} {number}"
    own = {"id": f"{run_id} {engine}", "run_id": run_id, "round": number, "engine_id": engine}
    return _measured(ms).model_copy(update=own | {"depends_on": "build" if built else None})


def _side(rounds, run_id, built):
    jobs = tuple(_job(ms, number, run_id, built) for number, ms in enumerate(rounds, 1))
    return Evidence("", run_id, jobs)


def add_rounds(baseline, candidate, policy=DEFAULT_POLICY):
    """Looks after each pair, as a paired run does. Returns the last judgement, and the pairs taken."""
    budget = Budget(least=1, most=len(baseline))
    for count in range(1, budget.most + 1):
        found = budget.judge(baseline[:count], candidate[:count], policy, count)
        if not budget.next_wave(count, found):
            return found, count
    raise AssertionError("the budget was overrun")


def cell(baseline, candidate, threshold=0.02):
    before, after = _side(baseline, "first", True), _side(candidate, "tonight", True)
    return CellEvidence(PlannedCell(name="cell", threshold=threshold), after, before)


def judged(cells):
    agreeing = SimpleNamespace(as_baseline=False, compare=lambda *sides: OutputChange())
    return [judge_cell(replace(cell, cells=len(cells)), agreeing) for cell in cells]


class TwoNights:
    """A suite's first night, and then one of `NIGHTS`. Each cell's rounds come from its `draw`."""

    def __init__(self, draws, night):
        self.draws, self.night = draws, night
        self.stored = [draw(BUDGET.most) for draw in draws]
        self.learned = spread_among([spread_of([rounds]) for rounds in self.stored])

    def run(self, index, slowdown=0.0):
        """Gives one cell waves of rounds until it wants no more. Returns its evidence."""
        draw = self.draws[index]
        return self.run_cell(
            self.stored[index], draw, lambda count: [ms * (1 + slowdown) for ms in draw(count)]
        )

    def run_cell(self, first_night, draw_baseline, draw_own):
        conditions = Conditions.of(job := _measured(1), job.benchmark)
        own = spread_of([first_night])
        known = [PastSpread(own=own, conditions=conditions, learned=self.learned)]
        own_known, kept = [] if self.night == "new toolchain" else known, self.night == "unchanged"
        stored, tonight, again = _side(first_night, "first", True), [], []
        policy = with_spreads(Policy(), own_known)
        more = BUDGET.first_wave(for_same_engines(policy) if kept else policy)
        plan = PlannedCell(
            name="cell",
            threshold=0.02,
            budget=BUDGET,
            own=Source(route=Route(), spreads=own_known),
            baseline_spreads=known,
            unchanged=self.night in ("unchanged", "rebuilt"),
        )
        while more:
            tonight += draw_own(more)
            again += [] if kept else draw_baseline(more)
            beside = None if kept else _side(again, "tonight", built=False)
            ours = _side(tonight, "tonight", built=not kept)
            evidence = CellEvidence(plan, ours, stored, beside, len(self.draws))
            more = evidence.more
        return evidence
