"""Keeps the suites of different projects apart, where they share a store and a name."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from trtq.service.context import Context
from trtq.service.decisions.suite.file import Suite
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.text import printable
from trtq.storage.baselines import Baselines


def project_of(file: PathLike) -> str:
    """The file's folder: `acme/vision/ci` in any clone of `acme/vision`, or else its whole path."""
    folder = Path(file).expanduser().parent.resolve()

    def git(*words: str) -> str:
        done = subprocess.run(["git", "-C", folder, *words], capture_output=True, check=True)
        return done.stdout.decode(errors="replace").strip().rstrip("/")

    with suppress(OSError, subprocess.CalledProcessError):
        # The scheme, the credentials and the host differ among clones.
        path = re.sub(r"^\w+://[^/]*|^[^/]*:|\.git$", "", git("remote", "get-url", "origin"))
        repository = "/".join(path.lower().split("/")[-2:])
        return printable(f"{repository}/{git('rev-parse', '--show-prefix')}".strip("/"))
    return printable(str(folder))


def checked_project(context: Context, suite: Suite, file: PathLike) -> str | None:
    """Refuses a file that takes the name of another project's suite.

    A server's copy of a file has no folder of its own, so it has only the project that it states.
    """
    ours = suite.project or (None if context.received else project_of(file))
    baselines = Baselines(context.store.database)
    if ours and (theirs := baselines.project(suite.name)):
        if ours != theirs:
            raise BadInput(
                f"the suite '{suite.name}' belongs to the project '{theirs}', and '{file}' is in "
                f"'{ours}'.",
                'give this one its own name = "…"; or if it is that suite, and has moved, add '
                f"project = {json.dumps(theirs, ensure_ascii=False)}",
            )
    elif (cells := {each.cell for each in baselines.list(suite.name)}) and cells.isdisjoint(
        cell.name for cell in suite.cells
    ):
        raise BadInput(
            f"'{file}' has none of the cells of the baseline '{suite.name}'.",
            'give this suite its own name = "…", or end that baseline: trtq baseline remove NAME',
        )
    return ours
