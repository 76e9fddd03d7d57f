"""Types the tutorial's commands into one shell, and looks for the output that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCKS = re.findall(r"```console\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
# A command goes on after a backslash, or to the end of its here-document.
STEP = re.compile(r"^\$ (.*<<EOF\n(?s:.*?)\nEOF|(?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
STEPS = [step for block in BLOCKS for step in STEP.findall(block)]
STATUS = "echo $?"


def general(text):
    """Without what differs from run to run: ids, figures, the host and the width of columns."""
    text = re.sub(r"(?<= s on )\S+|\b[0-9a-f]{8}\b|\d+(\.\d+)*(e-\d+)?", "#", text)
    return " ".join(text.split())


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.timeout(1500)
def test_the_commands_print_and_exit_as_the_tutorial_shows(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = "".join(
        f"{{ {command}\n}} >$PRINTED/{number}.txt; echo $? >$PRINTED/{number}.status\n"
        for number, (command, _) in enumerate(STEPS)
        if command != STATUS
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "PRINTED": str(tmp_path), "COLUMNS": "200"}
    shell = subprocess.run(["bash", "-c", script], env=env, stderr=subprocess.PIPE, text=True)
    assert "Traceback" not in shell.stderr

    statuses = {n - 1: shown for n, (command, shown) in enumerate(STEPS) if command == STATUS}
    assert sum(command.startswith("trtq ") for command, _ in STEPS) == 13
    for number, (command, shown) in enumerate(STEPS):
        if command == STATUS:
            continue
        printed = (tmp_path / f"{number}.txt").read_text()
        status = (tmp_path / f"{number}.status").read_text()
        assert status == statuses.get(number, "0\n"), f"{command}\n{printed}\n{shell.stderr}"
        for line in shown.splitlines():
            assert general(line.removesuffix("…")) in general(printed), f"{command}\n{printed}"
