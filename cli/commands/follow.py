"""The commands that look at runs, and steer them."""

from typing import Any, get_args

import click

from trtq.cli.common import DURATION, Call, command, detach_flag, id_argument
from trtq.cli.render import runs as render
from trtq.cli.render import snapshots
from trtq.cli.render.terminal import facts, line, notes
from trtq.service.exports.downloads import PARTS
from trtq.shared.errors import BadInput
from trtq.shared.formats.triton import PlanManifest, TritonExport
from trtq.shared.model.results import Job, LogLine, Run, Status
from trtq.shared.model.specs import Kind
from trtq.shared.text import lines, one_line
from trtq.shared.units import format_ms, format_size

JOB_FILTERS = [
    click.Option(["--status"], type=click.Choice(get_args(Status))),
    click.Option(["--kind"], type=click.Choice(get_args(Kind))),
    click.Option(["--model"], help="The model's file name."),
    click.Option(["--worker"]),
    click.Option(["--commit"], metavar="SHA", help="The run's commit, or its start."),
    click.Option(
        ["--tag"],
        metavar="KEY=VALUE",
        multiple=True,
        callback=lambda _context, _option, tags: ",".join(tags) or None,
        help="A tag of the run; repeat it.",
    ),
]


@command("trtq jobs", "trtq jobs --status failed --model resnet50.onnx", options=JOB_FILTERS)
@click.option("--run", "run_id", metavar="ID", help="Only the jobs of this run.")
@click.option("-n", "--limit", type=click.IntRange(1, 10**6), default=20, show_default=True)
@click.option("--before", metavar="ID", help="Go on after this job, the last of the previous page.")
def jobs(call: Call, **filters: Any) -> None:
    """List jobs, the newest first."""
    call.emit(call.client.jobs(**filters), render.job_list)


@command("trtq show last", "trtq show 3f9a --layers", "trtq show 3f9a --network")
@id_argument
@click.option("--layers", is_flag=True, help="List every layer's time, not just the slowest.")
@click.option("--network", is_flag=True, help="Print the parsed network instead.")
def show(call: Call, id: str, layers: bool, network: bool) -> None:
    """Show a run or a job. ID is any unique prefix of an id, or `last`."""
    if network:
        parsed = call.client.network_text(id)
        call.emit({"network": parsed}, lambda _: print(lines(*parsed.split("\n")), end=""))
    else:
        call.emit(call.client.show(id), lambda found: _in_detail(call, found, layers))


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
        call.emit(call.client.logs(id), lambda entries: list(map(_print_log_line, entries)))


@command("trtq watch last")
@id_argument
def watch(call: Call, id: str) -> int:
    """Show the progress of a run or job, then its result. Ctrl-C only stops watching."""
    return call.conclude(call.client.wait(id))


@command("trtq wait last --json", "trtq wait 3f9a --timeout 10m")
@id_argument
@click.option("--timeout", type=DURATION, help="Give up after this long, with exit 1.")
def wait(call: Call, id: str, timeout: float | None) -> int:
    """Wait for a run or job to end, and exit as it did."""
    call.progress.quiet = True
    return call.conclude(call.client.wait(id, timeout=timeout))


@command("trtq cancel last")
@id_argument
def cancel(call: Call, id: str) -> None:
    """Cancel a run, or a job and those that depend on it."""
    found = call.client.cancel(id)
    call.say(found, f"{found.id[:8]} {found.status}.")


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
@click.option(
    "--part",
    default="engine",
    shell_complete=click.Choice(list(PARTS)).shell_complete,
    help=f"One of {', '.join(PARTS)}, or a decision's own file. [default: engine]",
)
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
    """Write the engine of a run, job or name, or another of its files."""
    if triton and not output and part == "engine":
        call.emit(call.client.download_triton(id, triton, **for_triton), _render_triton)
        return
    if triton or not output or any(value is not None for value in for_triton.values()):
        raise BadInput(
            "download takes -o FILE with its --part, or --triton DIR with its own flags.",
            "trtq download ID -o model.plan, or trtq download ID --triton models/",
        )
    call.client.download(id, output, part=part)
    call.emit({"path": output, "part": part}, lambda _: call.progress.message(f"Wrote {output}."))


def _describe_plan(plan: PlanManifest) -> str:
    verified = {True: "verified", False: "failed verification", None: "not verified"}[plan.verified]
    parts = [format_size(plan.bytes), plan.toolchain, plan.gpu, plan.precision, verified]
    if plan.benchmark:
        parts.append(f"{format_ms(plan.benchmark['median_ms'])} ms median")
    return ", ".join(filter(None, parts))


def _render_triton(export: TritonExport) -> None:
    model, limit = export.model, export.model.config.max_batch_size
    line(f"Wrote version {export.version} of '{model.name}' to {export.path}.")
    batching = f"up to {limit}" if limit else "none"
    facts([*((plan.file, _describe_plan(plan)) for plan in model.plans), ("batching", batching)])
    notes(export.notes)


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
    call.say(result, result.command)
