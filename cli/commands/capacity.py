"""The command that finds how many requests one GPU can answer."""

from typing import Any

import click

from trtq.cli.commands import deciding
from trtq.cli.common import FILE, Call, Parsed
from trtq.cli.flags import arguments, option_flags, run_command
from trtq.cli.render.terminal import Fact, Row, facts, line, notes, section, text
from trtq.service.decisions.capacity.result import Capacity, DeviceCapacity
from trtq.shared.errors import BadInput
from trtq.shared.model.load import TRIAL_SECONDS, LoadPoint
from trtq.shared.text import counted
from trtq.shared.units import format_ms, format_rate


def _prices(text: str) -> list[tuple[str, float]]:
    pairs = (item.rpartition("=") for item in text.split(","))
    try:
        prices = [(gpu.strip(), float(price)) for gpu, _, price in pairs]
    except ValueError:
        prices = []
    if not prices or len(dict(prices)) < len(prices):
        raise ValueError(f"'{text}' is not a price, such as 3.50 or H200=3.50")
    return prices


@run_command(
    "trtq capacity prod --max-latency p99=10ms --price 3.50",
    "trtq capacity prod --max-latency p99=10ms --inputs requests/ --arrivals times.txt --rate 50000",
    "trtq capacity model.onnx --dim batch=1:8:64 --max-latency p99=10ms --each gpu --price H200=3.5,L4=0.8",
    options=option_flags(*deciding.SHOWN_GROUPS, without=("rounds", "streams", "cuda_graph")),
)
@click.argument("subject", metavar="ID|MODEL")
@click.option(
    "--max-latency",
    type=Parsed("pNN=ms", deciding.latency_limits),
    required=True,
    help="The limit on one percentile of the requests' latency, such as p99=10ms.",
)
@click.option(
    "--price",
    type=Parsed("[gpu=]number", _prices),
    multiple=True,
    help="What a GPU costs an hour. With several kinds, name each.",
)
@click.option(
    "--rate", type=float, metavar="N", help="Say how many GPUs answer N requests a second."
)
@click.option(
    "--arrivals",
    type=FILE,
    help="Recorded times of requests, one in seconds on each line. [default: Poisson arrivals]",
)
@click.option(
    "--trial-seconds",
    type=float,
    default=TRIAL_SECONDS,
    show_default=True,
    help="How long each rate is tried.",
)
def capacity(call: Call, subject: str, max_latency: Any, price: Any, **flags: Any) -> int:
    """Find how many requests a second one GPU answers within a limit, and the batcher's settings.

    ID is an engine's name, or a run or job. Exits with 4 if no rate meets the limit.
    """
    prices = [pair for given in price for pair in given]
    if len(max_latency) > 1 or len(dict(prices)) < len(prices):
        raise BadInput("capacity takes one limit, and one price for each GPU.", "keep one")
    flags |= {"max_latency_ms": dict(max_latency), "price": dict(prices)}
    flags["model" if subject.lower().endswith(".onnx") else "engine"] = subject
    return deciding.conclude(call, call.client.capacity(**arguments(flags)))


def _row(point: LoadPoint, answer: DeviceCapacity) -> Row:
    times = point.median_ms, point.percentile_ms, point.waiting_ms, point.computing_ms
    word = {True: "passed", False: "failed", None: ""}[point.passed]
    chosen = point.requests_per_second == answer.requests_per_second
    return [
        format_rate(point.requests_per_second),
        *map(format_ms, times),
        f"{point.mean_batch:.1f}",
        text("sent late" if point.generator_late else word, "bold green" if chosen else ""),
    ]


def _facts(answer: DeviceCapacity) -> list[Fact]:
    settings = (
        f"max_batch {answer.max_batch}, max_delay_ms {answer.max_delay_ms:g}, "
        f"instances {answer.instances}{', with padding' * answer.pads}"
    )
    cost, price = answer.cost_per_million, answer.price_per_hour
    return [
        ("batcher", settings),
        ("simulated", f"{format_rate(answer.simulated_per_second or 0)} requests a second"),
        (
            "cost",
            f"{cost:.3g} for a million requests, at {price:g} an hour" if cost else None,
        ),
        ("for --rate", counted(answer.gpus, answer.device) if answer.gpus else None),
    ]


@deciding.renderer.register
def _render(result: Capacity) -> None:
    for answer in result.answers:
        style = "green" if answer.requests_per_second else "bold red" if answer.failed else "yellow"
        line(text(answer.reason, style))
        facts(_facts(answer) if answer.requests_per_second else [])
        times = [
            f"{name} ms>" for name in ("median", f"p{result.percent:g}", "waiting", "computing")
        ]
        section(
            ["requests/s>", *times, "batch>", ""], [_row(each, answer) for each in answer.curve]
        )
        line()
        notes(answer.notes)
    if result.cheapest:
        line(f"The cheapest is {result.cheapest}.")
