"""The command that searches for a model's best configuration."""

from typing import Any, get_args

import click

from trtq.cli.commands.decide import SHOWN_GROUPS, conclude
from trtq.cli.common import Call, Parsed, command, detach_flag
from trtq.cli.flags import RunCommand, given_options, option_flags
from trtq.shared.errors import BadInput
from trtq.shared.formats.grammar import split_list
from trtq.shared.model.goals import Minimized
from trtq.shared.options import AccuracyOptions
from trtq.shared.units import parse_seconds, parse_size


def _latency_limits(text: str) -> list[tuple[str, float]]:
    pairs = (item.rpartition("=") for item in text.split(","))
    try:
        return [
            (name.strip(" <") or "median", round(1000 * parse_seconds(time, "ms"), 9))
            for name, _, time in pairs
        ]
    except ValueError:
        raise ValueError(f"'{text}' is not a limit, such as 5ms or p99=8ms") from None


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


@command(
    "trtq sweep model.onnx --max-latency 5ms",
    "trtq sweep model.onnx --max-latency p99=8ms --max-memory 2GiB --dynamic-batch",
    "trtq sweep model.onnx --precision all --inputs data/ --require 'cosine>=0.99' --minimize energy",
    "trtq sweep model.onnx --batch 1,8,64 --precision fp16 --vary optimization-level=3,5",
    cls=RunCommand,
    options=option_flags(*SHOWN_GROUPS, AccuracyOptions, without=("precision",)),
)
@click.argument("model", type=click.Path(readable=False))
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
    type=Parsed("[statistic=]ms", _latency_limits),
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
    "--repair", is_flag=True, help="Keep nodes in FP32 to mend a narrow precision that is wrong."
)
@detach_flag
def sweep(
    call: Call,
    model: str,
    batches: tuple[list[int], ...],
    precisions: tuple[str, ...],
    vary: tuple[tuple[str, list[str]], ...],
    dynamic_batch: bool,
    max_latency: tuple[list[tuple[str, float]], ...],
    max_memory: int | None,
    minimize: Minimized | None,
    repair: bool,
    detach: bool,
    **flags: Any,
) -> int:
    """Find the batch size, precision and options that give MODEL the highest throughput.

    Each configuration gets one round. The best, and any that tie with it, are confirmed on --rounds
    fresh ones (3). Only an engine that was verified can win.

    Exits with 0 for a winner, and 4 if none is within the limits or a trial did not run in full.
    """
    limits = [limit for given in max_latency for limit in given]
    if len(dict(limits)) < len(limits):
        raise BadInput("--max-latency limits one statistic twice.", "keep one")
    varied: dict[str, list[str]] = {}
    for name, values in vary:
        varied.setdefault(name, []).extend(values)
    result = call.client.sweep(
        model,
        batches=[size for sizes in batches for size in sizes],
        precisions=[each for given in precisions for each in split_list(given)],
        vary=varied,
        dynamic_batch=dynamic_batch,
        max_latency_ms=dict(limits),
        max_memory=max_memory,
        minimize=minimize,
        repair=repair,
        detach=detach,
        **given_options(flags),
    )
    return conclude(call, result)
