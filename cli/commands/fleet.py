"""The commands about workers and services."""

from collections.abc import Sequence
from typing import Any

import click

from trtq.cli.common import DURATION, Call, Parsed, command
from trtq.cli.render.self_test import render as render_self_test
from trtq.cli.render.terminal import Row, line, status, table
from trtq.shared.formats.grammar import parse_pairs
from trtq.shared.model.results import Worker
from trtq.shared.text import lines
from trtq.shared.units import format_seconds
from trtq.workers.host.private_fleet import Service

slots_option = click.option(
    "--slots",
    type=int,
    metavar="N",
    help="How many jobs a worker prepares at once. It measures one at a time. "
    "[default: by cores and memory; env: TRTQ_SLOTS]",
)


@command("trtq up && trtq submit model.onnx --detach")
@click.option(
    "--dashboard/--no-dashboard", default=True, help="Serve the dashboard on loopback too."
)
@slots_option
def up(call: Call, dashboard: bool, slots: int | None) -> None:
    """Start a private Redis, one worker per GPU and a scheduler. Runs use them until `trtq down`."""
    call.emit(call.client.up(dashboard=dashboard, slots=slots), _render_services)


def _render_services(services: Sequence[Service]) -> None:
    table(["service", "pid>", "log"], ([each.name, each.pid, each.log] for each in services))
    line("trtq is up. Runs now go through its queue; trtq down stops it.")
    for link in filter(None, (service.sign_in_url for service in services)):
        print(f"This link signs you in to the dashboard, once: {link}")


@command("trtq down")
@click.option("--now", is_flag=True, help="Do not wait for running jobs. They are queued again.")
def down(call: Call, now: bool) -> None:
    """Stop what `trtq up` started. Queued jobs and results stay."""
    stopped = call.client.down(now=now)
    names = ", ".join(service.name for service in stopped)
    call.say(stopped, f"Stopped {names}." if stopped else "Nothing was running.")


@command("trtq worker", "trtq worker --name rack2-gpu1 --gpu 1 --label pool=nightly")
@click.option("--name", help="Unique in the fleet. [default: HOST-gpuN]")
@click.option("--gpu", metavar="N|UUID|none", help="The GPU that it owns. [default: the first]")
@click.option(
    "--label",
    "labels",
    multiple=True,
    type=Parsed("KEY=VALUE", lambda text: parse_pairs(text, "=")),
    help="For --on to select.",
)
@click.option(
    "--allow-code", is_flag=True, help="Take Python networks, plugins and engines with host code."
)
@click.option("--events", is_flag=True, help="Send Celery's task events, for Flower.")
@slots_option
@click.option(
    "--exit-when-idle",
    type=DURATION,
    help="Exit once there has been no job for this long, such as 10m. [default: never]",
)
@click.option(
    "--drain-time",
    type=DURATION,
    help="How long the jobs in hand may go on after SIGTERM. Then they are handed back. "
    "[default: no limit; 0 in a Slurm job]",
)
@click.option(
    "--state-file",
    metavar="FILE",
    help="Write the worker's state there every few seconds, for liveness and readiness probes.",
)
def worker(call: Call, labels: Sequence[dict[str, str]], **settings: Any) -> None:
    """Take jobs from the queue. SIGTERM or Ctrl-C lets the jobs in hand finish."""
    merged = {key: value for label in labels for key, value in label.items()}
    call.client.work(labels=merged, **settings)
    call.emit({"stopped": True}, lambda _: None)


def _worker_row(worker: Worker) -> Row:
    labels = [f"{key}={value}" for key, value in worker.labels.items()]
    return [
        worker.name,
        status(worker.state),
        f"{len(worker.job_ids)}/{worker.slots}",
        (worker.job_id or "")[:8] + " …" * (len(worker.job_ids) > 1),
        worker.gpu.name if worker.gpu else "none",
        worker.gpu.driver if worker.gpu else "",
        lines(*(toolchain.name for toolchain in worker.toolchains)),
        " ".join(labels + ["allows code"] * worker.allow_code),
        f"{format_seconds(worker.seconds_since_heartbeat)} ago",
    ]


@command("trtq workers", "trtq workers --all --json")
@click.option("--all", "offline", is_flag=True, help="Include those that have left.")
def workers(call: Call, offline: bool) -> None:
    """List the workers, what they offer, and what they are doing."""
    found = call.client.workers(offline=offline)
    headers = ["name", "state", "slots", "job", "gpu", "driver", "toolchains", "labels", "seen"]
    call.table(found, headers, _worker_row, "No workers. Try: trtq up")
    for each in found:
        if each.problem and not call.as_json:
            line(f"{each.name}: {each.problem}")


@command("trtq doctor", "trtq doctor --self-test")
@click.option(
    "--self-test",
    is_flag=True,
    help="Instead, run real jobs on each toolchain and GPU of this host, in a temporary store.",
)
def doctor(call: Call, self_test: bool) -> int:
    """Check the store, the broker, the schedules, the GPUs and the toolchains, and say what to fix."""
    if self_test:
        found = call.client.self_test()
        call.emit(found, render_self_test)
        return found.exit_code
    findings = call.client.doctor()
    rows: list[Row] = [
        [f.name, status(f.status), lines(*f.detail.split("\n"), *[f"Try: {f.hint}"] * bool(f.hint))]
        for f in findings
    ]
    code = max(finding.exit_code for finding in findings)
    document = {"ok": not code, "checks": findings}
    call.emit(document, lambda _: table(["check", "status", "detail"], rows))
    return code
