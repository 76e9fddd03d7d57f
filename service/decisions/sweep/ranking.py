"""Which configuration of a sweep wins. The luckiest of many rounds flatters, so fresh ones decide."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

from trtq.service.decisions.sweep.goals import Goal
from trtq.service.decisions.sweep.result import Sweep, Trial
from trtq.service.rounds.evidence import Evidence
from trtq.shared.model.measurements import STATISTICS, Benchmark
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.verdict import judge
from trtq.shared.text import counted, quoted
from trtq.shared.units import format_joules, format_ms, format_rate, format_size

Trials = Mapping[str, Trial]

# Once one is confirmed, the search for a better one ends after this many confirmations.
_MOST_CONFIRMATIONS = 3
MOST_CONFIRMED = 2 * _MOST_CONFIRMATIONS
"""The most trials that get fresh rounds, while none of them holds."""
_POLICY = Policy(resolution_ms=0)  # A cost need not be a time.
_BEST = {
    None: "the highest throughput",
    "energy": "the lowest energy",
    "latency": "the lowest latency",
    "memory": "the lowest GPU memory",
}


def measured(trial: Trial, evidence: Evidence, goal: Goal, fresh: bool = False) -> Trial:
    """The trial with the figures of its first round, or in their place those of `fresh` rounds.

    The first only ranks it, and so counts even if it was disturbed. A limit must hold in each
    round and state of the GPU, as in a service.
    """
    rounds = evidence.counted if fresh else evidence.measured
    found: dict[str, object] = {
        "key_metrics": evidence.key_metrics,
        "cut_short": why_cut_short(evidence),
        "confirmation": evidence.summary() if fresh else None,
    }
    if evidence.failure or not rounds:
        return trial.model_copy(update=found | {"dropped": evidence.failure or evidence.why_empty})
    benchmarks, limits = [benchmark for _, benchmark in rounds], goal.max_latency_ms
    times = {name: [_latency(b, name) for b in benchmarks] for name in (*STATISTICS, *limits)}
    latencies = {
        name: geometric_mean(ms) if name in ("median", "mean") else max(ms)
        for name, ms in times.items()
    }
    sampled = [b.as_loaded_ms for b in benchmarks if b.as_loaded_ms]
    as_loaded = {name: max(each[name] for each in sampled) for name in limits if sampled}
    over = [name for name in limits if max(*times[name], as_loaded.get(name, 0)) > limits[name]]
    memory = [b.memory.total for b in benchmarks if b.memory]
    if goal.max_memory_bytes and max(memory, default=0) > goal.max_memory_bytes:
        over.append("memory")
    joules = [b.energy.joules_per_inference / trial.batch for b in benchmarks if b.energy]
    costs: dict[str | None, Sequence[float]] = {
        None: [1 / (trial.batch * b.throughput_qps) for b in benchmarks],
        "energy": joules,
        "latency": times["median"],
        "memory": [max(size, 1) for size in memory],
    }
    found |= {
        "latency_ms": latencies["median"],
        "latencies_ms": latencies,
        "as_loaded_ms": as_loaded,
        "throughput": 1 / geometric_mean(costs[None]),
        "memory_bytes": max(memory, default=None),
        "joules_per_sample": geometric_mean(joules) if joules else None,
        "costs": tuple(costs[goal.minimize]),
        "over": tuple(over),
        "engine_id": rounds[-1][0].engine_id,
        "dropped": _why_unproven(evidence, benchmarks, goal, fresh),
    }
    return trial.model_copy(update=found)


def _why_unproven(
    evidence: Evidence, benchmarks: Sequence[Benchmark], goal: Goal, fresh: bool
) -> str | None:
    if not evidence.verified:
        why = next((check.reason for check in evidence.unverified), None) or "no check was stored"
        return f"its outputs were not verified: {why.rstrip('.')}."
    if goal.needs_memory and not all(b.memory and not b.memory.estimated for b in benchmarks):
        return "its GPU memory was not measured."
    if goal.minimize == "energy" and not all(b.energy for b in benchmarks):
        return "its energy was not measured."
    one_state_only = any(b.mode.state and not b.as_loaded_ms for b in benchmarks)
    if fresh and goal.max_latency_ms and one_state_only:
        return "its latency as loaded was not measured."
    return None


def why_cut_short(evidence: Evidence) -> str | None:
    """A job of it was cancelled or lost, and no other has shown it to fail anyway."""
    gap = evidence.gap
    if gap and gap.error and gap.status != "skipped" and not evidence.failure:
        return f"{gap.kind} {gap.id[:8]}: {gap.error.message}"
    return None


def _latency(benchmark: Benchmark, statistic: str) -> float:
    if statistic in STATISTICS:
        return float(getattr(benchmark.latency, statistic))
    return benchmark.percentiles[statistic[1:]]


def _ranked(trials: Trials) -> list[Trial]:
    """Those that may win, the best first."""
    able = (trial for trial in trials.values() if not (trial.dropped or trial.over))
    return sorted(able, key=lambda trial: geometric_mean(trial.costs))


def _leaders(trials: Trials) -> list[Trial]:
    """The best that was confirmed, and all that it is not shown to beat, the best first."""
    ranked = _ranked(trials)
    best = next((trial for trial in ranked if trial.confirmation), None)
    return [t for t in ranked if best and judge(best.costs, t.costs, _POLICY).verdict != "slower"]


def _winner(trials: Trials, leaders: Sequence[Trial]) -> Trial | None:
    """Of those within the threshold of the best, the first that was tried, so that luck has no say."""
    costs = {trial.name: geometric_mean(trial.costs) for trial in leaders if trial.confirmation}
    near = min(costs.values(), default=0) * (1 + _POLICY.threshold)
    return next((t for name, t in trials.items() if name in costs and costs[name] <= near), None)


def next_to_confirm(trials: Trials) -> str | None:
    """The best trial that may yet win, and has had no fresh rounds."""
    tried, leaders = sum(bool(t.confirmation) for t in trials.values()), _leaders(trials)
    if tried >= (_MOST_CONFIRMATIONS if leaders else MOST_CONFIRMED):
        return None
    return next((t.name for t in leaders or _ranked(trials) if not t.confirmation), None)


def frontier(trials: Trials) -> list[str]:
    """The trials that no other beats on latency or throughput and matches on the other, quickest first."""
    points = {
        name: (trial.latency_ms, trial.throughput)
        for name, trial in trials.items()
        if trial.latency_ms and trial.throughput and not trial.dropped
    }
    front: list[str] = []
    for name in sorted(points, key=lambda name: (points[name][0], -points[name][1])):
        if not front or points[name][1] > points[front[-1]][1]:
            front.append(name)
    return front


def concluded(run_id: str, model: str, trials: Trials, goal: Goal, notes: Sequence[str]) -> Sweep:
    front = frontier(trials)
    winner = _winner(trials, leaders := _leaders(trials))
    tied = tuple(trial.name for trial in leaders if trial is not winner)
    within = f" within {' and '.join(goal.limits.values())}" if goal.limits else ""
    if winner:
        best = _BEST[goal.minimize] + within
        reason = f"{winner.name} has {best}: "
        if tied:
            reason = (
                f"There is a tie for {best}: the rounds do not tell {winner.name} from "
                f"{quoted(tied, 3)}. The sweep stands for {winner.name}: "
            )
        rounds = counted(len(winner.costs), "fresh round")
        reason += f"{format_rate(winner.throughput or 0)} samples/s at {_figures(winner, goal)}, on {rounds}."
    elif front:
        quickest = f"The quickest, {front[0]}, takes {_figures(trials[front[0]], goal)}."
        reason = f"No configuration was confirmed{within}. {quickest}"
    else:
        name, trial = next(iter(trials.items()))
        reason = f"Every configuration was dropped. For {name}, {trial.dropped}"
    sweep = Sweep(
        id=run_id,
        model=model,
        max_latency_ms=goal.max_latency_ms.get("median"),
        goal=goal,
        trials=tuple(t.model_copy(update={"on_frontier": n in front}) for n, t in trials.items()),
        winner=winner.name if winner else None,
        tied=tied,
        reason=reason,
        notes=notes,
    )
    return sweep.model_copy(update={"reason": f"{reason} {sweep.why_not_final or ''}".strip()})


def _figures(trial: Trial, goal: Goal) -> str:
    """The median, and whatever else the goal is about."""
    others = [
        f"{name} {format_ms(trial.latencies_ms[name])} ms"
        for name in goal.max_latency_ms
        if name != "median"
    ]
    others += [f"{name} as loaded {format_ms(ms)} ms" for name, ms in trial.as_loaded_ms.items()]
    if goal.needs_memory and trial.memory_bytes is not None:
        others.append(format_size(trial.memory_bytes))
    if trial.joules_per_sample:
        others.append(f"{format_joules(trial.joules_per_sample)} a sample")
    return f"{format_ms(trial.latency_ms or 0)} ms" + f" ({', '.join(others)})" * bool(others)
