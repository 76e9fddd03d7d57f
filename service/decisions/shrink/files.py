"""Writes a shrunk model, and beside it what a bug report needs."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from trtq.service.decisions.shrink.result import Shrinking
from trtq.shared.errors import BadInput
from trtq.shared.files import STDOUT, PathLike, check_writable, replacing, trying_to
from trtq.shared.model.cuts import RAW_INPUTS
from trtq.shared.model.protocol import CONVERTED
from trtq.shared.model.results import Run
from trtq.shared.model.specs import INPUTS_FILE
from trtq.shared.options import DECLARATIONS
from trtq.shared.options.spelling import config_text
from trtq.shared.values import Json
from trtq.storage.artifacts import Artifacts, hash_file

_MODEL = "model/model.onnx"
_EARLIER = (f"{RAW_INPUTS}/*.bin", "calibration/*.npz", "converted/*", "plugins/*")
_SCRIPT_START = "#!/bin/sh\n# Written by trtq shrink.\n"
_LISTED = re.compile(rb"# Wrote a file with the SHA-256 \w+\n")


class ShrunkPaths(NamedTuple):
    model: Path
    inputs: Path
    config: Path
    script: Path
    folder: Path
    """For all the rest."""

    @classmethod
    def beside(cls, output: PathLike) -> "ShrunkPaths":
        model = Path(output).expanduser()
        stem = model.name.removesuffix(".onnx")
        endings = ".inputs.npz", ".toml", ".sh", ".files"
        return cls(model, *(model.parent / f"{stem}{ending}" for ending in endings))

    def of(self, name: str) -> Path:
        """Where one of a `Shrinking`'s files goes."""
        folder, file = PurePosixPath(name).parent.name, PurePosixPath(name).name
        usual = self.model.parent / file if folder == "model" else self.folder / folder / file
        return {_MODEL: self.model, INPUTS_FILE: self.inputs}.get(name, usual)

    def check(self) -> None:
        """Only an earlier shrink's files are replaced, and only if they are as it wrote them."""
        for path in self[:-1]:
            check_writable(path)
        with trying_to(f"read beside '{self.model}'"):
            taken = self._in_the_way()
        if taken:
            raise BadInput(
                f"'{taken}' is in the way: -o {self.model} would replace it, and it is not as a "
                "shrink wrote it.",
                "give -o another name, or move it away",
            )

    def _in_the_way(self) -> Path | None:
        script = self.script.read_bytes() if self.script.is_file() else b""
        if not script.startswith(_SCRIPT_START.encode()):
            return next((path for path in self if os.path.lexists(path)), None)
        commands = _LISTED.sub(b"", script.removeprefix(_SCRIPT_START.encode()))
        if commands and hashlib.sha256(commands).hexdigest().encode() not in script:
            return self.script
        changed = (path for path in self._earlier() if hash_file(path).encode() not in script)
        return next(changed, None)

    def _earlier(self) -> list[Path]:
        """The files that a shrink replaces. Its script lists their hashes."""
        inside = (path for pattern in _EARLIER for path in self.folder.glob(pattern))
        return list(filter(Path.exists, [self.model, self.inputs, self.config, *inside]))

    def make_room(self, hashes: Iterable[str]) -> None:
        """Removes an earlier shrink's files, which would pass for this one's and may be private.

        `hashes` are those of the files to come.
        """
        self.check()
        with trying_to(f"write beside '{self.model}'"):
            for path in self._earlier():
                path.unlink(missing_ok=True)
            # This comes before the new files, so that a write which is cut off can be repeated.
            self.script.write_text(_heading(hashes), "utf-8")
            self.folder.mkdir(exist_ok=True)


def _heading(hashes: Iterable[str]) -> str:
    return _SCRIPT_START + "".join(f"# Wrote a file with the SHA-256 {each}\n" for each in hashes)


def write_shrunk(artifacts: Artifacts, run: Run, output: PathLike) -> str:
    """Returns what to tell the user."""
    found = Shrinking.model_validate(run.decision)
    if output == STDOUT:
        artifacts.export(found.files[_MODEL], output, "small model")
        return "That is the small model alone. With -o FILE, its other files go beside it."
    paths = ShrunkPaths.beside(output)
    for name, digest in found.files.items():
        artifacts.fetch(digest, f"file '{name}'")  # Nothing is replaced if gc has freed one.
    config, commands = _config(found, paths), _commands(found, paths)
    hashes = [hashlib.sha256(text.encode()).hexdigest() for text in (config, commands)]
    hashes += found.files.values()
    paths.make_room(hashes)
    with trying_to(f"write in '{paths.folder}'"):
        for name, digest in found.files.items():
            (target := paths.of(name)).parent.mkdir(parents=True, exist_ok=True)
            artifacts.export(digest, target, f"file '{name}'")
    for path, text in {paths.config: config, paths.script: _heading(hashes) + commands}.items():
        with replacing(path) as draft:
            draft.write_text(text, "utf-8")
    paths.script.chmod(paths.script.stat().st_mode | 0o100)
    beside = ", ".join(path.name for path in paths[1:] if path.exists())
    return f"The small model is {paths.model.name}, with {beside}/ beside it."


def _config(found: Shrinking, paths: ShrunkPaths) -> str:
    def placed(name: str) -> str:
        return paths.inputs.name if name == INPUTS_FILE else f"{paths.folder.name}/{name}"

    options: Json = {}
    for name, value in found.options.items():
        if DECLARATIONS[name].path:
            value = placed(value) if isinstance(value, str) else list(map(placed, value))
        options[name] = value
    command = ["trtq", found.command, paths.model.name, "--config", paths.config.name]
    return config_text(options, [f"This shows the failure: {shlex.join(command)}"])


def _commands(found: Shrinking, paths: ShrunkPaths) -> str:
    """Runs trtexec in the folder, since it takes a comma or a colon in a path for a separator."""
    model = CONVERTED if CONVERTED in found.files else f"../{paths.model.name}"
    command = shlex.join(["trtexec", f"--onnx={model}", *found.trtexec])
    return f'cd "$(dirname "$0")"/{shlex.quote(paths.folder.name)} &&\n{command}\n'
