"""The commands that turn results into reports, tables and a dashboard."""

import sys
from collections.abc import Iterable
from typing import Any

import click

from trtq.cli.commands.follow import JOB_FILTERS
from trtq.cli.common import Call, command, id_argument
from trtq.service.exports.formats import json_line
from trtq.service.exports.tables import choose_columns
from trtq.shared.files import STDOUT
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.text import counted, lines
from trtq.shared.values import Json


@command("trtq report last -o report.html", "trtq report 3f9a")
@id_argument
@click.option("-o", "--output", metavar="FILE", default="report.html", show_default=True)
def report(call: Call, id: str, output: str) -> None:
    """Write one HTML file, which works offline, about a run or a job."""
    call.client.report(id, output)
    call.emit({"path": output}, lambda _: call.progress.message(f"Wrote {output}."))


@command(
    "trtq export last --format markdown",
    "trtq export --kind benchmark --since 7d -o week.csv",
    "trtq export 3f9a --table layers --format jsonl",
    options=JOB_FILTERS,
)
@click.argument("id", required=False)
@click.option(
    "--format",
    type=click.Choice(["csv", "jsonl", "markdown"]),
    help="[default: by the file's suffix, else csv]",
)
@click.option("-o", "--output", "file", metavar="FILE", help="[default: standard output]")
@click.option(
    "--table",
    type=click.Choice(["jobs", "layers", "outputs", "metrics"]),
    default="jobs",
    show_default=True,
    help="A row for each job, timed layer, verified output or metric.",
)
@click.option("--columns", metavar="A,B,…", help="Only these columns, in this order.")
@click.option("--gpu", help="The GPU's whole name, such as 'NVIDIA H200'.")
@click.option("--toolchain", help="Its whole name, such as tensorrt-rtx-1.4.0.76.")
@click.option("--precision")
@click.option("--runtime", type=click.Choice(list(RUNTIMES)))
@click.option("--label", help="The run's label.")
@click.option("--since", metavar="WHEN", help="A date such as 2026-03-01, or an age such as 7d.")
@click.option("--until", metavar="WHEN", help="Only jobs created before this.")
def export(
    call: Call, file: str | None, format: str | None, columns: str | None, **selection: Any
) -> None:
    """Write the results of a run or job, or with no ID of all that match, the oldest first."""
    names = [name.strip() for name in columns.split(",")] if columns else None
    if file and file != STDOUT:
        count = call.client.export(output=file, format=format, columns=names, **selection)
        wrote = f"Wrote {counted(count, 'row')} to {file}."
        call.emit({"path": file, "rows": count}, lambda _: call.progress.message(wrote))
    elif call.as_json:
        _print_array(call.client.rows(**selection), selection["table"], names)
    else:
        call.client.export(format=format, columns=names, **selection)


def _print_array(rows: Iterable[Json], table: str, names: list[str] | None) -> None:
    """Prints one JSON document a row at a time, since all rows may not fit in memory."""
    columns = choose_columns(table, "jsonl", names)
    sys.stdout.write("[")
    for index, row in enumerate(rows):
        sys.stdout.write(f"{',' * bool(index)}\n  {json_line(row, columns)}")
    sys.stdout.write("\n]\n")


@command("trtq serve", "TRTQ_DASHBOARD_TOKEN=… trtq serve --host 0.0.0.0 --port 8000")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 picks a free one.",
)
@click.option("--token", help="A token that may only read. [env: TRTQ_DASHBOARD_TOKEN]")
@click.option("--open", is_flag=True, help="Let anyone who can connect read, models included.")
def serve(call: Call, host: str, port: int, token: str | None, open: bool) -> None:
    """Serve the HTTP API and the dashboard, with /metrics for Prometheus and /healthz.

    Clients set TRTQ_SERVER_URL to its address, and TRTQ_TOKEN to a token from `trtq token add`.
    """

    def announce(url: str) -> None:
        said = [f"The dashboard is at {url} (Ctrl-C stops it)."]
        if not (open or call.as_json) and sys.stdout.isatty():  # Others may read a log.
            said.append(f"This link signs you in, once: {call.client.sign_in_url(url)}")
        call.say({"url": url}, lines(*said))

    call.client.serve(host=host, port=port, token=token, open=open, ready=announce)
