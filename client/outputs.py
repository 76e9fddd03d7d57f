"""Refuses an output that would replace a model or another input, before any work is done."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from trtq.client.staging import Staging, is_in_memory
from trtq.service.exports.downloads import OUTPUT_OPTIONS, PARTS
from trtq.shared.api.named_files import map_argument
from trtq.shared.api.operations import ApiOperation, Use
from trtq.shared.errors import BadInput
from trtq.shared.files import STDOUT, PathLike, refuse_to_replace
from trtq.shared.values import Json
from trtq.storage.artifacts import hash_file

if TYPE_CHECKING:
    from trtq.client.api import Client

_WRITERS = {
    ".onnx": (),
    ".npz": (),
    ".npy": (),
    ".safetensors": ("outputs", "debug"),
    ".json": ("times", "profile", "layer-info", "export"),
    ".csv": ("export",),
    ".txt": ("network", "markdown", "export"),
}
"""The suffixes of models and data, and the outputs that may replace such a file."""


def check_outputs(client: "Client", operation: ApiOperation, given: Json) -> None:
    """`given` are the arguments of a call."""
    defaults = client.settings.options if "options" in operation.parameters else {}
    options = defaults | given.get("options", {})
    outputs = {part: options.get(option) for part, option in PARTS.items()}
    outputs |= {report: given.get(report) for report in ("markdown", "junit")}
    written = given.get("part", "engine") if operation.name == "download" else operation.name
    outputs[written] = given.get("output")
    engine, places = given.get("engine"), set()
    id = os.fspath(engine) if engine and not _is_file(engine) else given.get("id")
    for what, output in outputs.items():
        if not (output and isinstance(output, str | os.PathLike)):
            continue
        if (place := os.path.realpath(os.path.expanduser(output))) in places:  # noqa: PTH111
            raise BadInput(f"two outputs would go to '{output}'.", "give each a file of its own")
        places.add(place)
        if _is_file(output):
            with Staging() as staging:
                read = _inputs(client, operation, given | {"options": options}, staging)
                refuse_to_replace(output, read)
            check_output(client, output, what, id)


def check_output(client: "Client", output: PathLike, what: str, id: str | None) -> None:
    """For a run that has been stored. trtq keeps no paths, so it knows inputs by their contents."""
    if not _is_file(output) or not (path := Path(output).expanduser()).stat().st_size:
        return
    if id and what in PARTS:
        from trtq.service.decisions.registry import entry_of

        if entry_of(client.show(id).kind).checks_output(what, path):
            return
    if what not in _WRITERS.get(path.resolve().suffix.lower(), [what]) or (
        id and hash_file(path) in client.input_hashes(id)
    ):
        refuse_to_replace(output, [path])


def _is_file(name: PathLike) -> bool:
    return name != STDOUT and os.path.isfile(os.path.expanduser(name))  # noqa: PTH111, PTH113


def _inputs(
    client: "Client", operation: ApiOperation, given: Json, staging: Staging
) -> Iterator[Path]:
    """The files that the call reads, which are those that it would send to a server."""
    from trtq.client.remote.transfers import Uploads

    files = Uploads(client.settings.max_model_size, staging)

    def visit(name: str, use: Use) -> str:
        return name if use in (Use.URL, Use.OUTPUT) else files.visit(name, use)

    for name, value in given.items():
        if name == "options":
            value = {
                option: each
                for option, each in value.items()
                if option not in OUTPUT_OPTIONS and not is_in_memory(option, each)
            }
        elif not isinstance(value, str | os.PathLike):
            continue
        if (use := operation.use_of(name)) and use is not Use.NOT_SENT:
            map_argument(use, value, visit)
    return filter(None, files.paths.values())
