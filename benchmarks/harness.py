"""Measures things in alternation, so that a machine's moods fall on both sides alike."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from trtq.shared.settings import Settings

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # For the servers in tests/support.

TRTQ = [sys.executable, "-P", "-c", "from trtq.cli.main import main; main()"]


@dataclass(frozen=True)
class Row:
    what: str
    measured: str
    reference: str
    result: str
    target: str
    met: bool | None

    def __str__(self) -> str:
        verdict = {True: "yes", False: "**no**", None: ""}[self.met]
        cells = self.what, self.measured, self.reference, self.result, self.target, verdict
        return f"| {' | '.join(cells)} |"


def at_most(what: str, ours: float, reference: float, limit: float, unit: str = "s") -> Row:
    ratio = ours / reference
    figures = f"{ours:.3g} {unit}", f"{reference:.3g} {unit}"
    return Row(what, *figures, f"{ratio:.2f}×", f"≤ {limit:g}×", ratio <= limit)


@dataclass(frozen=True)
class Bench:
    folder: Path
    models: Path
    repeats: int
    rehearsal: bool = False
    """Tries a row's code on ONNX Runtime, with tiny models. Its figures mean nothing."""

    @property
    def options(self) -> dict[str, object]:
        brief = {"runtime": "onnxruntime", "iterations": 50, "warmup_ms": 0}
        return brief if self.rehearsal else {}

    @property
    def flags(self) -> list[str]:
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()]

    def new_home(self) -> Path:
        """An empty store, with the toolchains of the current one."""
        home = self.new_folder()
        if (toolchains := Settings.load().home / "toolchains").exists():
            (home / "toolchains").symlink_to(toolchains)
        return home

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def alternate(self, *measures: Callable[[], float], times: int = 1) -> list[float]:
        """The median of each measure."""
        turns = [[measure() for measure in measures] for _ in range(self.repeats * times)]
        return [median(values) for values in zip(*turns, strict=True)]


def run(*command: object, codes: tuple[int, ...] = (0,), **env: object) -> str:
    return finished(*command, codes=codes, **env).stdout


def finished(
    *command: object, codes: tuple[int, ...], **env: object
) -> subprocess.CompletedProcess:
    environment = os.environ | {name: str(value) for name, value in env.items()}
    words = list(map(str, command))
    done = subprocess.run(words, env=environment, input="", capture_output=True, text=True)
    if done.returncode not in codes:
        raise SystemExit(
            f"{command} exited {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
        )
    return done


def timed(*command: object, **env: object) -> float:
    started = time.perf_counter()
    run(*command, **env)
    return time.perf_counter() - started
