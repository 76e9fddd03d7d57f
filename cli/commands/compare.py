"""The command that compares two sides."""

from itertools import cycle, islice
from typing import Any

import click

from trtq.cli.commands import deciding
from trtq.cli.common import Call
from trtq.cli.flags import given_options, option_flags, read_config, run_command
from trtq.cli.render.comparisons import comparison
from trtq.shared.errors import BadInput

deciding.renderer.register(comparison)


@run_command(
    "trtq compare 3f9a last",
    "trtq compare release last --remeasure",
    "trtq compare old-times/ new-times/",
    "trtq compare --model model.onnx --toolchain 1.4 --toolchain 1.5",
    "trtq compare --model model.onnx --config before.toml --config after.toml",
    "trtq compare --model old.onnx --model new.onnx --dim batch=8",
    options=[flag for flag in option_flags(*deciding.SHOWN_GROUPS) if flag.name != "config"],
)
@click.argument("sides", nargs=-1, metavar="[BASELINE CANDIDATE]")
@click.option("--model", "models", metavar="FILE", multiple=True, help="Run this model, or two.")
@click.option("--toolchain", "toolchains", metavar="VERSION", multiple=True, help="One, or two.")
@click.option("--config", "configs", metavar="FILE", multiple=True, help="One TOML file, or two.")
@click.option("--cell", metavar="NAME", help="The cell to take from runs that have several.")
@click.option(
    "--remeasure", is_flag=True, help="Measure two stored sides' engines again, in turn on one GPU."
)
@deciding.threshold_flag
@deciding.max_rounds_flag
@click.option("--ignore-outputs", is_flag=True, help="Let the outputs differ from the baseline's.")
def compare(call: Call, sides: tuple[str, ...], remeasure: bool, detach: bool, **flags: Any) -> int:
    """Say whether the candidate is the same, faster, slower or broken.

    A side is a run, a job, a baseline, or a folder of trtexec --exportTimes files; ID:CELL picks
    one cell of several. With --model, both sides are run in turn on one GPU: of two --model,
    --toolchain, --precision or --config, the first is the baseline. Any option of submit applies.

    Exits with 0 for same or faster, 3 for slower or broken, 4 for inconclusive or incomparable.
    """
    models, toolchains, configs = flags["models"], flags["toolchains"], flags["configs"]
    precisions, cell, max_rounds = flags.pop("precision"), flags["cell"], flags["max_rounds"]
    options = given_options(flags)
    terms = {name: flags[name] for name in ("threshold", "ignore_outputs")}
    terms |= {name: options.pop(name) for name in ("commit", "tag") if name in options}
    to_run = models or toolchains or configs or precisions or options
    if len(sides) == 2 and remeasure and not to_run:
        terms |= {"cell": cell, "max_rounds": max_rounds, "detach": detach}
        return deciding.conclude(call, call.client.remeasure(sides[0], sides[1], **terms))
    if len(sides) == 2 and not (to_run or max_rounds):
        found = call.client.compare(sides[0], sides[1], cell=cell, **terms)
        # There is nothing to wait for, but a script that detaches expects a run.
        return deciding.conclude(call, call.client.run(str(found.id)) if detach else found)
    if sides or cell or remeasure or not models:
        raise BadInput(
            "compare takes two stored sides, or --model with the options to run it. Stored sides "
            "take --max-rounds only with --remeasure.",
            "trtq compare BASELINE CANDIDATE, or trtq compare --model FILE --toolchain A --toolchain B",
        )
    layers = [read_config(file) for file in configs] or [{}]
    if precisions:
        pairs = islice(zip(cycle(layers), cycle(precisions)), max(len(layers), len(precisions)))
        layers = [layer | {"precision": precision} for layer, precision in pairs]
    terms |= {"toolchains": deciding.listed(toolchains), "max_rounds": max_rounds}
    paired = call.client.compare_paired(models, configs=layers, detach=detach, **terms, **options)
    return deciding.conclude(call, paired)
