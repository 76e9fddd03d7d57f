"""Adds a version to a Triton model repository on this machine. It needs no store."""

import errno
import json
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from trtq.service.exports.triton import MODEL_NAME
from trtq.shared.errors import BadInput
from trtq.shared.files import STDOUT, PathLike, explain, replacing
from trtq.shared.formats.triton import TritonExport, TritonModel

CONFIG = "config.pbtxt"
MANIFEST = "manifest.json"

ConfigChoice = Literal["keep", "replace"]
Fetch = Callable[[str, Path], None]
"""Writes the artifact with this hash to this path, and checks it against the hash."""


def write_repository(
    model: TritonModel, root: PathLike, fetch: Fetch, config: ConfigChoice | None = None
) -> TritonExport:
    """`config` says what to do with a config.pbtxt that is there and does not fit."""
    if config not in (None, "keep", "replace"):
        raise BadInput(f"'{config}' is not a choice for config.pbtxt.", "keep or replace")
    if root == STDOUT:
        raise BadInput("a Triton repository cannot go to standard output.", "name a folder")
    for name in (model.name, *(plan.file for plan in model.plans)):
        if not re.fullmatch(MODEL_NAME, name):  # The description may come from a server.
            raise BadInput(f"'{name}' cannot name a file of a model.", "--model-name NAME")
    folder = Path(root).expanduser() / model.name
    # Triton ignores a folder whose name is no number, so it never sees half a version.
    draft = folder / f".trtq-{os.urandom(6).hex()}.part"
    try:
        if (folder.parent / CONFIG).exists():
            raise BadInput(
                f"'{root}' is the folder of a model, and Triton would not find another inside it.",
                "give --triton the repository that holds it, and --model-name the model's name",
            )
        present = (folder / CONFIG).read_bytes() if (folder / CONFIG).exists() else None
        draft.mkdir(parents=True)
        exports = [_manifest(path) for _, path in sorted(_versions(folder).items(), reverse=True)]
        write_config, note = _settle_config(model, folder, exports, present, config)
        for plan in model.plans:
            fetch(plan.sha256, draft / plan.file)
        (draft / MANIFEST).write_text(json.dumps(model.to_json(), indent=1) + "\n")
        (draft / CONFIG).write_text(model.config_text)
        if write_config and present is not None:
            (draft / f"previous-{CONFIG}").write_bytes(present)
        version = _publish(draft)
        if write_config:
            with replacing(folder / CONFIG) as new:
                new.write_text(model.config_text)
    except OSError as error:
        raise explain(error, f"write to '{folder}'") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            folder.rmdir()  # Only if it is empty: Triton would not start with a model like that.
    notes = model.notes
    before = exports[0].plans if exports and exports[0] else ()
    if {plan.sha256 for plan in before} == {plan.sha256 for plan in model.plans}:
        notes += ("The version before holds the same engine.",)
    if note:
        notes += (note.format(version=version),)
    return TritonExport(path=str(folder / str(version)), version=version, model=model, notes=notes)


def _settle_config(
    model: TritonModel,
    folder: Path,
    exports: list[TritonModel | None],
    present: bytes | None,
    choice: ConfigChoice | None,
) -> tuple[bool, str | None]:
    """Whether to write config.pbtxt, which all versions share, and what to say about it.

    `exports` are the earlier versions, the newest first.
    """
    if present is None or present == model.config_text.encode():
        return present is None, None
    replaced = (
        f"{CONFIG} was replaced, and may not fit the earlier versions. The one before is in "
        f"{{version}}/previous-{CONFIG}."
    )
    if choice == "replace":
        return True, replaced
    if choice == "keep":
        unchecked = f"{CONFIG} was kept, unchecked. This version's own is in {{version}}/{CONFIG}."
        return False, unchecked
    # It need not be the newest's: that may have been given `keep`, or been cut off before its end.
    own = next((old.config for old in exports if old and old.config_text.encode() == present), None)
    if own is None:
        if exports and exports[0] and exports[0].config_text == model.config_text:
            kept = f"{CONFIG} was kept with its edits, since this version needs no change in it."
            return False, kept
        problem = "has lines that trtq did not write, and may not fit this engine"
    elif (own.inputs, own.outputs) != (model.config.inputs, model.config.outputs):
        problem = "has other inputs or outputs than this engine, which would break its clients"
        if bool(own.max_batch_size) != bool(model.config.max_batch_size):
            how = "without" if own.max_batch_size else "with"
            problem += f". This engine would be served {how} batching, which changes their dims"
    else:
        return True, replaced
    raise BadInput(
        f"'{folder / CONFIG}' {problem}.",
        "--triton-config keep, --triton-config replace, or another --model-name",
    )


def _versions(folder: Path) -> dict[int, Path]:
    # Triton reads a name's leading digits, so to it `2-old` is version 2.
    numbered = ((re.match("[0-9]+", path.name), path) for path in folder.iterdir())
    return {int(number[0]): path for number, path in numbered if number}


def _manifest(version: Path) -> TritonModel | None:
    """None for a version that trtq did not write."""
    with suppress(OSError, ValueError):
        return TritonModel.model_validate_json((version / MANIFEST).read_bytes())
    return None


def _publish(draft: Path) -> int:
    """A folder cannot be renamed onto one that holds files, so a rival's version is safe."""
    while True:
        version = 1 + max(_versions(draft.parent), default=0)
        try:
            draft.rename(draft.with_name(str(version)))
            return version
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
