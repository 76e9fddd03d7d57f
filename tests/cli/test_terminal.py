import fcntl
import os
import pty
import re
import shutil
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from datetime import UTC, datetime

import click
import pytest

from support.models import light
from support.processes import COMMAND
from trtq.cli.main import trtq as root
from trtq.cli.render.progress import Progress
from trtq.client import LogLine


def in_terminal(*arguments, columns=100, **env):
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))
    environment = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "NO_COLOR")}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), writer)
    process = subprocess.Popen(
        [*COMMAND, *arguments], env=environment | {"TERM": "xterm"} | env, **streams
    )
    os.close(writer)
    output = b""
    with suppress(OSError):
        while chunk := os.read(reader, 4096):
            output += chunk
    os.close(reader)
    assert process.wait() == 0, output
    return output.decode()


def without_escapes(text):
    return re.sub(r"\x1b\[[0-9;?]*\w", "", text)


def test_a_terminal_gets_nested_progress_bars():
    screen = without_escapes(in_terminal("build", light("squeezenet")))
    assert re.search(r"\n  Building +[━╸╺ ]+\r\n    Building engine +[━╸╺ ]+\d/\d", screen)


def test_show_suits_no_color_narrow_terminals_odd_names_and_closed_pipes(client, cases):
    shutil.copy(cases / "linear.onnx", "[red]:smile:é.onnx")
    client.submit("[red]:smile:é.onnx", runtime="onnxruntime", warmup_ms=1, iterations=200)
    colour = r"\x1b\[[0-9;]*3[0-8][0-9;]*m"
    wide = in_terminal("show", "last")
    assert re.search(colour, wide) and "█" in wide and "[red]:smile:é.onnx" in wide
    narrow = in_terminal("show", "last", columns=50, NO_COLOR="1", PYTHONIOENCODING="ascii")
    assert not re.search(colour, narrow)
    median = re.search(r"([\d.]+) ms median", narrow)[1]
    tables = [line for line in without_escapes(narrow).splitlines() if line.startswith("  ")]
    assert max(map(len, tables)) <= 50
    assert sum(median in line.split() for line in tables) >= 2, "numbers are never broken up"
    for arguments in (["logs", "last", "--follow"], ["export"], ["show", "last", "--json"]):
        process = subprocess.Popen(
            [*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, b"")


def test_a_build_outlives_the_reader_of_its_progress(client, cases):
    command = [*COMMAND, "build", cases / "linear.onnx"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    process.stdout.close()
    assert process.wait() == 0 and client.show("last").status == "succeeded"


def commands(group=root, path="trtq"):
    yield path, group
    for name in group.list_commands(None) if isinstance(group, click.Group) else ():
        yield from commands(group.get_command(None, name), f"{path} {name}")


def test_every_help_has_an_example_of_its_command():
    for path, command in commands():
        examples = command.get_help(click.Context(command)).partition("Examples:")[2]
        assert path in examples, path


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("su", "submit"),
        ("submit m --prec", "--precision"),
        ("submit m --precision i", "int8"),
        ("show l", "last"),
    ],
)
def test_the_shell_completes_commands_flags_values_and_ids(trtq, typed, expected):
    words = {"COMP_WORDS": f"trtq {typed}", "COMP_CWORD": len(typed.split())}
    assert f"plain,{expected}" in trtq(_TRTQ_COMPLETE="bash_complete", **words).stdout.split()


def test_help_imports_nothing_heavy():
    script = "import sys, trtq.cli.main as m; m.trtq.get_help(m.click.Context(m.trtq)); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-P", "-c", script], capture_output=True, text=True
    ).stdout.split()
    assert "click" in loaded and not {"pydantic", "rich", "sqlalchemy"} & set(loaded)


def test_the_client_imports_nothing_that_a_detached_submit_does_not_need():
    script = "import sys, trtq.client, trtq.cli.commands.start; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-P", "-c", script], capture_output=True, text=True
    ).stdout.split()
    assert "sqlmodel" in loaded
    assert not {"alembic", "cuda", "jinja2", "numpy", "onnx", "rich", "tensorrt_rtx"} & set(loaded)


def test_a_search_shows_its_steps_and_each_note_once_but_not_its_jobs_phases(capsys):
    progress = Progress()

    def said(kind, text):
        return LogLine(seq=1, job_id="3f9a", at=datetime.now(UTC), kind=kind, text=text)

    progress.step(said("decision", "Build 1."))
    for kind, text in [("phase", "Measuring"), ("note", "It is slow."), ("state", "Failed.")] * 2:
        progress.line(said(kind, text))
    assert capsys.readouterr().err == "Build 1.\n[3f9a] It is slow.\n"
