"""The commands that look at runs, and steer them."""

from typing import Any, get_args

import click

from trtq.cli.common import (
    Call,
    Parsed,
    command,
    commit_filter,
    detach_flag,
    id_argument,
    tag_filter,
)
from trtq.cli.render import runs as render
from trtq.cli.render import snapshots
from trtq.cli.render.terminal import line
from trtq.service.exports.downloads import PARTS
from trtq.shared.errors import BadInput
from trtq.shared.model.results import Job, LogLine, Run, Status
from trtq.shared.model.specs import Kind
from trtq.shared.text import lines, one_line
from trtq.shared.units import parse_seconds


@command("trtq jobs", "trtq jobs --status failed --model resnet50.onnx")
@click.option("--status", type=click.Choice(get_args(Status)))
@click.option("--kind", type=click.Choice(get_args(Kind)))
@click.option("--model", help="The model's file name.")
@click.option("--worker")
@commit_filter
@tag_filter
@click.option("--run", "run_id", metavar="ID", help="Only the jobs of this run.")
@click.option("-n", "--limit", type=click.IntRange(1, 10**6), default=20, show_default=True)
@click.option("--before", metavar="ID", help="Go on after this job, the last of the previous page.")
def jobs(call: Call, limit: int, **filters: str | None) -> None:
    """List jobs, the newest first."""
    found = call.client.jobs(limit=limit, **filters)
    call.emit(found, lambda: render.job_list(found))


@command("trtq show last", "trtq show 3f9a --layers", "trtq show 3f9a --network")
@id_argument
@click.option("--layers", is_flag=True, help="List every layer's time, not just the slowest.")
@click.option("--network", is_flag=True, help="Print the parsed network instead.")
def show(call: Call, id: str, layers: bool, network: bool) -> None:
    """Show a run or a job. ID is any unique prefix of an id, or `last`."""
    if network:
        parsed = call.client.network_text(id)
        call.emit({"network": parsed}, lambda: print(lines(*parsed.split("\n")), end=""))
        return
    found = call.client.show(id)
    call.emit(found, lambda: _in_detail(call, found, layers))


def _in_detail(call: Call, found: Run | Job, all_layers: bool) -> None:
    render.run_or_job(found)
    detailed = [found] if isinstance(found, Job) else found.jobs if len(found.jobs) <= 2 else ()
    for job in detailed:
        if job.benchmark:
            render.histogram(call.client.samples(job.id))
            render.layers(job.benchmark, everything=all_layers)
    for job in detailed:
        if job.snapshots:
            snapshots.render(job.id, job.snapshots)


def _print_log_line(entry: LogLine) -> None:
    print(f"{entry.at.astimezone():%H:%M:%S} {entry.job_id[:8]} {one_line(entry.text)}", flush=True)


@command("trtq logs last", "trtq logs 3f9a --follow")
@id_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run or job ends.")
def logs(call: Call, id: str, follow: bool) -> None:
    """Print the log of a job, or of all jobs of a run."""
    if follow:
        call.progress.quiet = True
        if not call.as_json:
            call.progress.follow_log(_print_log_line)
        call.client.wait(id)
    if call.as_json or not follow:
        entries = call.client.logs(id)
        call.emit(entries, lambda: list(map(_print_log_line, entries)))


@command("trtq watch last")
@id_argument
def watch(call: Call, id: str) -> int:
    """Show the progress of a run or job, then its result. Ctrl-C only stops watching."""
    return call.conclude(call.client.wait(id))


@command("trtq wait last --json", "trtq wait 3f9a --timeout 10m")
@id_argument
@click.option(
    "--timeout", type=Parsed("seconds", parse_seconds), help="Give up after this long, with exit 1."
)
def wait(call: Call, id: str, timeout: float | None) -> int:
    """Wait for a run or job to end, and exit as it did."""
    call.progress.quiet = True
    return call.conclude(call.client.wait(id, timeout=timeout))


@command("trtq cancel last")
@id_argument
def cancel(call: Call, id: str) -> None:
    """Cancel a run, or a job and those that depend on it."""
    found = call.client.cancel(id)
    call.emit(found, lambda: line(f"{found.id[:8]} {found.status}."))


@command("trtq retry last")
@id_argument
@detach_flag
def retry(call: Call, id: str, detach: bool) -> int:
    """Run again what failed or was cancelled in a run, or one such job."""
    return call.conclude(call.client.retry(id, detach=detach))


@command(
    "trtq download last -o model.plan",
    "trtq download 3f9a --part times -o times.json",
    "trtq download 3f9a --part onnx -o converted.onnx",
    "trtq download prod --triton models/",
)
@id_argument
@click.option("-o", "--output", metavar="FILE")
@click.option("--part", type=click.Choice([*PARTS, "config"]), default="engine", show_default=True)
@click.option("--triton", metavar="DIR", help="Add a version to this Triton model repository.")
@click.option(
    "--model-name", metavar="NAME", help="For Triton. [default: the engine's name, or its model's]"
)
@click.option(
    "--batching/--no-batching",
    default=None,
    help="Whether Triton may join requests. [default: if the model shows that it can]",
)
@click.option(
    "--triton-config",
    "config",
    type=click.Choice(["keep", "replace"]),
    help="What to do with a config.pbtxt that is there and may not fit.",
)
def download(
    call: Call, id: str, output: str | None, part: str, triton: str | None, **for_triton: Any
) -> None:
    """Write the engine of a run, job or name, or another of its files. A sweep means its winner."""
    if triton and not output and part == "engine":
        from trtq.cli.render.triton import render as render_export

        export = call.client.download_triton(id, triton, **for_triton)
        call.emit(export, lambda: render_export(export))
        return
    if triton or not output or any(value is not None for value in for_triton.values()):
        raise BadInput(
            "download takes -o FILE with its --part, or --triton DIR with its own flags.",
            "trtq download ID -o model.plan, or trtq download ID --triton models/",
        )
    call.client.download(id, output, part=part)
    call.emit({"path": output, "part": part}, lambda: call.progress.message(f"Wrote {output}."))


@command("trtq repro last", "trtq repro 3f9a -o bug.zip")
@id_argument
@click.option(
    "-o",
    "--output",
    "--bundle",
    metavar="FILE",
    help="Also zip the model, inputs, snapshots and log.",
)
def repro(call: Call, id: str, output: str | None) -> None:
    """Print the trtexec command that does what a run or job did."""
    result = call.client.repro(id, output=output)
    for note in (*result.notes, *[f"Wrote {output}."] * bool(output)):
        call.progress.message(note)
    call.emit(result, lambda: line(result.command))
