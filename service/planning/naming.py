"""Refuses a --name that could never move, before any work is done for it."""

from collections.abc import Sequence

from trtq.service.context import Context
from trtq.shared.errors import BadInput
from trtq.shared.model.names import check_name
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.options import Options
from trtq.storage.queue import NewJob


def check_options(context: Context, name: str, options: Options) -> None:
    context.store.names.require_own(check_name(name), context.caller)
    if not (runtime := RUNTIMES[options.runtime]).builds_engines:
        raise BadInput(f"{runtime.title} makes no engine to name.", "leave out --name")
    if others := [each for each in options.each if each != "gpu"]:
        raise BadInput(
            f"a name stands for one engine for each kind of GPU, not for each {others[0]}.",
            f"choose one with --on {others[0]}=…, or leave out --name",
        )


def check_jobs(jobs: Sequence[NewJob]) -> None:
    """As `check_options`, once it is known where the jobs go."""
    for job in jobs:
        if job.spec.kind == "benchmark" and (job.skipped or not job.spec.options.verify):
            why = job.skipped.message if job.skipped else "--no-verify was given."
            hint = "trtq build --name NAME names an engine that has not been verified"
            raise BadInput(f"submit moves a name only to a verified engine: {why}", hint)
