"""A sweep, for people."""

import shlex

from trtq.cli.render.terminal import Printable, line, table, text
from trtq.shared.model.decisions import Sweep, Trial
from trtq.shared.model.requirements import format_metrics
from trtq.shared.units import format_joules, format_ms, format_size


def _remark(result: Sweep, trial: Trial) -> Printable:
    if trial.dropped:
        return text(f"dropped: {trial.dropped}", "yellow")
    # The release e833d1a stored no `over`.
    slow = result.max_latency_ms and (trial.latency_ms or 0) > result.max_latency_ms
    over = trial.over or ("median",) * bool(slow)
    remarks = {
        "chosen" if result.tied else "winner": trial.name == result.winner,
        "tied": result.tied and trial.name in (result.winner, *result.tied),
        "frontier": trial.on_frontier,
        "fresh rounds": trial.confirmation,
        f"over the limit ({', '.join(over)})": over,
        f"cut short ({trial.cut_short})": trial.cut_short,
    }
    return ", ".join(word for word, holds in remarks.items() if holds)


def render_sweep(result: Sweep) -> None:
    tails = [name for name in result.goal.max_latency_ms if name != "median"]
    limited = list(result.goal.max_latency_ms)
    rows: list[list[Printable]] = []
    for trial in sorted(result.trials, key=lambda t: (bool(t.dropped), t.latency_ms or 0)):
        times = [trial.latency_ms, *map(trial.latencies_ms.get, tails)]
        times += map(trial.as_loaded_ms.get, limited)
        rows.append(
            [
                text(trial.name, "bold green" if trial.name == result.winner else ""),
                *(format_ms(ms) if ms else "" for ms in times),
                f"{trial.throughput:,.0f}" if trial.throughput else "",
                "" if trial.memory_bytes is None else format_size(trial.memory_bytes),
                format_joules(trial.joules_per_sample) if trial.joules_per_sample else "",
                format_metrics(trial.key_metrics),
                _remark(result, trial),
            ]
        )
    latencies = [f"{name} ms>" for name in ("median", *tails)]
    latencies += [f"{name} as loaded>" for name in limited]
    others = ["samples/s>", "GPU memory>", "a sample>", "metrics", ""]
    table(["configuration", *latencies, *others], rows)
    line()
    for note in result.notes:
        line(text("Note: ", "yellow"), note)
    line(result.reason)
    winner = next((trial for trial in result.trials if trial.name == result.winner), None)
    if winner and winner.repaired:
        flags = (word for node in winner.options["keep_fp32"] for word in ("--keep-fp32", node))
        line(f"Repeat its repair with: {shlex.join(flags)}")
    if winner and winner.engine_id:
        line(f"Get its engine with: trtq download {result.id[:8]} -o model.plan, or --triton DIR")
