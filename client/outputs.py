"""Refuses, before any work is done, an output that would replace a file of the user's.

That is a file which the call reads, a copy of one that the run was given, or one that is named as a
model, data or settings and is not an earlier output of the same kind.
"""

import filecmp
import os
import re
from pathlib import Path
from typing import Any

from trtq.client.staging import Staging
from trtq.service.exports.downloads import OUTPUT_OPTIONS, PARTS
from trtq.shared.api.named_files import map_argument
from trtq.shared.api.operations import ApiOperation, Use
from trtq.shared.errors import BadInput
from trtq.shared.files import STDOUT, PathLike, refuse_to_replace, trying_to
from trtq.shared.values import Json
from trtq.storage.artifacts import hash_file

_INPUT_TYPES = (".onnx", ".npz", ".npy", ".safetensors", ".json", ".csv", ".tsv", ".txt", ".toml")
GRAPH_START = r"\x08.\x12\x04trtq"
"""A graph that went through trtq's passes has it as its producer, right after the IR version."""
_STARTS = {
    "times": r'\s*\[\s*\{\s*"startEnqMs"',
    "profile": r'\s*\[\s*\{\s*"count"',
    "layer-info": r'\s*\{.*"Layers"',
    "outputs": r".{8}\{",
    "debug": r".{8}\{",
    "network": "network ",
    "onnx": GRAPH_START,
}
"""How each output starts that may have such a suffix."""


def is_downloaded_already(client: Any, operation: ApiOperation, given: Json) -> bool:
    """Whether a call asks for a graph that its output holds already, with any weights beside it.

    A graph that no pass changed is a copy of the user's, so only its bytes show that trtq wrote it.
    """
    if operation.name != "download" or given.get("part") != "onnx" or not _is_file(given["output"]):
        return False
    output = Path(given["output"]).expanduser()
    with Staging() as staging:
        client.download(given["id"], fresh := staging.path(output.name), part="onnx")
        names = [file.name for file in fresh.parent.iterdir()]
        same, _, _ = filecmp.cmpfiles(fresh.parent, output.parent, names, shallow=False)
    return same == names


def check_outputs(client: Any, operation: ApiOperation, given: Json) -> None:
    """`given` are the arguments of a call."""
    defaults = client.settings.options if "options" in operation.parameters else {}
    options = defaults | given.get("options", {})
    outputs = {part: options.get(option) for part, option in PARTS.items()}
    outputs |= {report: given.get(report) for report in operation.reports}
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
            read = {name: value for name, value in options.items() if name not in OUTPUT_OPTIONS}
            _refuse_if_read(client, operation, given | {"options": read}, output)
            check_output(client, output, what, id, operation.reports.get(what, _STARTS.get(what)))


def check_output(
    client: Any, output: PathLike, what: str, id: str | None, start: str | None
) -> None:
    """`start` matches an earlier output. trtq keeps no paths, so it knows inputs by their hashes."""
    from trtq.service.decisions.registry import entry_of

    if not _is_file(output) or not (path := Path(output).expanduser()).stat().st_size:
        return
    if id and entry_of(client.show(id).kind).checks_output(what, path):
        return
    with trying_to(f"read '{output}'"), path.open(encoding="latin-1", newline="") as file:
        earlier_output = start and re.match(start, file.read(1 << 14), re.DOTALL)
    named_as_input = path.resolve().suffix.lower() in _INPUT_TYPES
    if (named_as_input and not earlier_output) or (
        id and hash_file(path) in client.input_hashes(id)
    ):
        refuse_to_replace(output, [path])


def check_graph_output(output: PathLike, model: PathLike) -> None:
    """Refuses, before a search on `model`, an output that its graph could not be written to."""
    if _is_file(output):
        refuse_to_replace(output, [Path(model).expanduser()])
        if not (_is_file(model) and filecmp.cmp(Path(output).expanduser(), model, shallow=False)):
            check_output(None, output, "onnx", None, GRAPH_START)


def _is_file(name: PathLike) -> bool:
    return name != STDOUT and os.path.isfile(os.path.expanduser(name))  # noqa: PTH111, PTH113


def _refuse_if_read(client: Any, operation: ApiOperation, given: Json, output: PathLike) -> None:
    """The files that a call reads are those that it would send to a server."""
    from trtq.client.remote.transfers import Uploads

    files = Uploads(client.settings.max_model_size)
    for name, value in given.items():
        if (use := operation.uses.get(name)) and use is not Use.NOT_SENT:
            map_argument(use, value, files.visit)
    refuse_to_replace(output, files.paths.values())
