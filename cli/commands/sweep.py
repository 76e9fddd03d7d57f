"""The command that searches for a model's best configuration."""

import shlex
from typing import Any, get_args

import click

from trtq.cli.commands.deciding import SHOWN_GROUPS, conclude, latency_limits, listed, renderer
from trtq.cli.common import FILE, Call, Parsed
from trtq.cli.flags import arguments, option_flags, run_command
from trtq.cli.render.terminal import Printable, Row, line, ms, notes, size, table, text
from trtq.service.decisions.sweep.goals import Minimized
from trtq.service.decisions.sweep.result import Sweep, Trial
from trtq.shared.errors import BadInput
from trtq.shared.formats.grammar import split_list
from trtq.shared.model.requirements import format_metrics
from trtq.shared.options import AccuracyOptions
from trtq.shared.units import format_joules, format_rate, parse_size


def _batch_sizes(text: str) -> list[int]:
    sizes = split_list(text)
    if not all(size.isdecimal() for size in sizes):
        raise ValueError(f"'{text}' is not a list of sizes, such as 1,2,4,8")
    return [int(size) for size in sizes]


def _variation(text: str) -> tuple[str, list[str]]:
    name, _, values = text.partition("=")
    if not values:
        raise ValueError(f"'{text}' is not OPTION=A,B, such as optimization-level=3,5")
    return name.lstrip("-").replace("-", "_"), split_list(values)


@run_command(
    "trtq sweep model.onnx --max-latency 5ms",
    "trtq sweep model.onnx --max-latency p99=8ms --max-memory 2GiB --dynamic-batch",
    "trtq sweep model.onnx --precision all --inputs data/ --require 'cosine>=0.99' --minimize energy",
    "trtq sweep model.onnx --batch 1,8,64 --precision fp16 --vary optimization-level=3,5",
    options=option_flags(*SHOWN_GROUPS, AccuracyOptions, without=("precision",)),
)
@click.argument("model", type=FILE)
@click.option(
    "--batch",
    "batches",
    type=Parsed("n,…", _batch_sizes),
    multiple=True,
    help="Sizes of the inputs' first axis. [default: 1,2,4,8,16,32, if it is dynamic]",
)
@click.option(
    "--precision",
    "precisions",
    metavar="P,…",
    multiple=True,
    help="Precisions, or `all`. [default: fp32,fp16, and with --calibration-data int8,fp8]",
)
@click.option(
    "--vary",
    type=Parsed("option=a,b", _variation),
    multiple=True,
    help="Try each value; repeat it.",
)
@click.option(
    "--dynamic-batch",
    is_flag=True,
    help="Build each engine for batch 1 up to its size, as a dynamic batcher needs.",
)
@click.option(
    "--max-latency",
    type=Parsed("[statistic=]ms", latency_limits),
    multiple=True,
    help="The winner's highest median, or p99=8ms for any percentile, the mean or the max; repeat it.",
)
@click.option(
    "--max-memory",
    type=Parsed("size", lambda text: parse_size(text, bare_unit="")),
    help="The most GPU memory that the winner may take, such as 2GiB.",
)
@click.option(
    "--minimize",
    type=click.Choice(get_args(Minimized)),
    help="Choose by this, not by the highest throughput.",
)
@click.option(
    "--repair", is_flag=True, help="Keep nodes in FP32 where a narrow precision is wrong."
)
def sweep(call: Call, **flags: Any) -> int:
    """Find the batch size, precision and options that give MODEL the highest throughput.

    Each configuration gets one round. The best, and any that tie with it, are confirmed on --rounds
    fresh ones (3). Only an engine that was verified can win.

    Exits with 0 for a winner, and 4 if none is within the limits or a trial did not run in full.
    """
    limits = [limit for given in flags.pop("max_latency") for limit in given]
    if len(dict(limits)) < len(limits):
        raise BadInput("--max-latency limits one statistic twice.", "keep one")
    varied: dict[str, list[str]] = {}
    for name, values in flags["vary"]:
        varied.setdefault(name, []).extend(values)
    flags["precisions"] = listed(flags["precisions"])
    batches = [size for sizes in flags["batches"] for size in sizes]
    flags |= {"batches": batches, "vary": varied, "max_latency_ms": dict(limits)}
    return conclude(call, call.client.sweep(**arguments(flags)))


def _remark(result: Sweep, trial: Trial) -> Printable:
    if trial.dropped:
        return text(f"dropped: {trial.dropped}", "yellow")
    remarks = {
        "chosen" if result.tied else "winner": trial.name == result.winner,
        "tied": result.tied and trial.name in (result.winner, *result.tied),
        "frontier": trial.on_frontier,
        "fresh rounds" if trial.confirmation else "only screened": True,
        f"over the limit ({', '.join(trial.over)})": trial.over,
        f"cut short ({trial.cut_short})": trial.cut_short,
    }
    return ", ".join(word for word, holds in remarks.items() if holds)


@renderer.register
def render_sweep(result: Sweep) -> None:
    tails = [name for name in result.goal.max_latency_ms if name != "median"]
    limited = list(result.goal.max_latency_ms)

    def row(trial: Trial) -> Row:
        times = [trial.latency_ms, *map(trial.latencies_ms.get, tails)]
        times += map(trial.as_loaded_ms.get, limited)
        return [
            text(trial.name, "bold green" if trial.name == result.winner else ""),
            *map(ms, times),
            format_rate(trial.throughput) if trial.throughput else "",
            size(trial.memory_bytes),
            format_joules(trial.joules_per_sample) if trial.joules_per_sample else "",
            format_metrics(trial.key_metrics),
            _remark(result, trial),
        ]

    rows = map(row, sorted(result.trials, key=lambda t: (bool(t.dropped), t.latency_ms or 0)))
    latencies = [f"{name} ms>" for name in ("median", *tails)]
    latencies += [f"{name} as loaded>" for name in limited]
    others = ["samples/s>", "GPU memory>", "a sample>", "metrics", ""]
    table(["configuration", *latencies, *others], rows)
    line()
    notes(result.notes)
    line(result.reason)
    winner = result.winning_trial
    if winner and winner.repaired:
        flags = (word for node in winner.options["keep_fp32"] for word in ("--keep-fp32", node))
        line(f"Repeat its repair with: {shlex.join(flags)}")
    if winner and winner.engine_id:
        line(f"Get its engine with: trtq download {result.id[:8]} -o model.plan, or --triton DIR")
