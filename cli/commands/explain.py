"""The command that says why an engine is slow."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from trtq.cli.common import Call, command
from trtq.cli.flags import given_options, option_flags
from trtq.shared.errors import BadInput
from trtq.shared.options import DECLARATIONS, ShapeOptions

if TYPE_CHECKING:
    from trtq.client import Explanation

_SHAPES = option_flags(ShapeOptions, without=tuple(DECLARATIONS.keys() - {"dim", "shapes"}))


@command(
    "trtq explain last",
    "trtq explain 3f9a last",
    "trtq explain model.onnx --dim batch=32",
    options=_SHAPES,
)
@click.argument("subjects", nargs=-1, required=True, metavar="ID [ID] | MODEL")
@click.option("--layers", is_flag=True, help="List every layer.")
@click.option("--no-peaks", is_flag=True, help="Do not measure the device's peaks if they lack.")
def explain(
    call: Call, subjects: tuple[str, ...], layers: bool, no_peaks: bool, **flags: Any
) -> None:
    """Say where an engine's time goes, how far it is from the GPU's limits, and what to try.

    Two ids set two engines side by side. For an ONNX file, which needs no GPU, it gives the FLOPs
    and the findings that need no timing. The first use on a kind of GPU measures its peaks.
    """
    from trtq.cli.render import explanations

    options, first = given_options(flags), subjects[0]
    is_model = first.lower().endswith(".onnx")
    if len(subjects) > (1 if is_model else 2) or (options and not is_model):
        raise BadInput(
            "explain takes one or two ids, or a model and its shapes.", "trtq explain -h"
        )
    if len(subjects) == 2:
        call.emit(call.client.explain_both(*subjects), partial(explanations.contrast, whole=layers))
        return
    found = call.client.explain_model(first, **options) if is_model else call.client.explain(first)
    if found.missing_peaks and not no_peaks:
        found = _with_peaks(call, found)
    call.emit(found, explanations.layers if layers else explanations.summary)


def _with_peaks(call: Call, found: "Explanation") -> "Explanation":
    call.progress.message(f"Measuring the peaks of {found.device}, once.")
    call.progress.quiet = True
    try:
        runs = call.client.measure_peaks(found)
        failed = [run for run in runs if run.exit_code]
        notes = [f"The {run.name} could not be measured: trtq show {run.id[:8]}" for run in failed]
        disturbances = {run.benchmark.disturbed for run in runs if run.benchmark}
        for why in sorted(filter(None, disturbances)):
            notes.append(f"A peak was set aside ({why}). Run explain again once the GPU is idle.")
    except BadInput as error:
        notes = [f"The peaks could not be measured: {error.message.splitlines()[0]}"]
    again = call.client.explain(str(found.job_id))
    return again.model_copy(update={"notes": (*again.notes, *notes)})
