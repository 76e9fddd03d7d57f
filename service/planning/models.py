"""Finds a model's files, checks them, and stores them."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, readable
from trtq.shared.formats.onnx.analysis import class_outputs, inputs_with_roles, own_precision
from trtq.shared.formats.onnx.outline import Outline, read_outline
from trtq.shared.model.specs import Model
from trtq.shared.text import printable
from trtq.shared.units import format_size


@dataclass(frozen=True)
class LocalModel:
    """A model that has been checked and not yet stored. Its `model` has no files so far."""

    model: Model
    paths: dict[str, Path]
    outline: Outline | None = None
    temporary: object = None
    """Holds a file of `paths` for as long as this lives."""


def open_model(given: PathLike, max_size: int) -> LocalModel:
    """Takes an ONNX file, or FILE.py:FUNCTION."""
    text = os.fspath(given)
    if match := re.fullmatch(r"(.*\.py)(?::(\w*))?", text, re.DOTALL):
        path, function, entry = readable(match[1], "network file"), match[2], "model/network.py"
        if not function:
            hint = shlex.quote(f"{path}:FUNCTION")
            raise BadInput(f"'{path}' is Python, and no function was named.", hint)
        name = printable(f"{path.name}:{function}")
        return LocalModel(Model(name=name, files={}, entry=entry, function=function), {entry: path})
    path = readable(given, "model")
    outline = read_outline(path)
    for tensor in outline.inputs:
        if tensor.name in outline.unranked:
            raise BadInput(
                f"the input '{tensor.name}' is not a tensor of known rank, which TensorRT needs.",
                "export the model with a shape for every input; its sizes may be dynamic",
            )
    for location in sorted(outline.locations):
        if location.startswith("/") or ".." in re.split(r"[/\\]", location):
            raise _outside_its_folder(location)
    paths = dict(_external_file(path, *item) for item in outline.external.items())
    # The entry has a fixed name, so that renaming a model does not make it a new one.
    entry = "model/model.onnx"
    while entry in paths:
        entry += "_"
    paths[entry] = path
    if (size := sum(file.stat().st_size for file in paths.values())) > max_size:
        raise BadInput(
            f"the model holds {format_size(size)}, over the limit of {format_size(max_size)}.",
            "raise TRTQ_MAX_MODEL_SIZE, if the store and the workers have the room",
        )
    return LocalModel(described(printable(path.name), entry, outline), paths, outline)


def described(name: str, entry: str, outline: Outline) -> Model:
    return Model(
        name=name,
        files={},
        entry=entry,
        inputs=tuple(inputs_with_roles(outline)),
        outputs=tuple(outline.outputs),
        class_outputs=class_outputs(outline),
        precision=own_precision(outline),
    )


def _outside_its_folder(location: str) -> BadInput:
    return BadInput(
        f"the model keeps weights at '{location}', which is outside its folder, and is not read.",
        "put the weights file itself in the model's folder, and save the model with that location",
    )


def _external_file(model: Path, location: str, least_size: int) -> tuple[str, Path]:
    relative = PurePosixPath(location)
    if not relative.parts or "\0" in location:
        raise _outside_its_folder(location)
    if not os.path.lexists(model.parent / relative):
        # A link to a model has the weights beside what it points to.
        model = model.resolve()
    if not _belongs(path := model.parent / relative, model):
        raise _outside_its_folder(location)
    if not os.path.exists(path):  # noqa: PTH110
        raise BadInput(
            f"the model keeps weights at '{location}', and '{path}' does not exist.",
            "copy the weights there, beside the model",
        )
    with readable(path, "weights file").open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise BadInput(f"the weights at '{location}' are a Git LFS pointer.", "git lfs pull")
    if (size := path.stat().st_size) < least_size:
        raise BadInput(
            f"the weights at '{location}' are cut short: {size:,} of {least_size:,} bytes.",
            "copy or download them again",
        )
    return f"model/{relative}", path


def _belongs(path: Path, model: Path) -> bool:
    """Whether a file is in the model's folder, or linked to where the model itself is linked.

    A model hub's cache is such a folder: each file in it is a link into one folder of blobs.
    """
    if path.resolve().is_relative_to(model.parent.resolve()):
        return True
    if not (model.is_symlink() and path.is_symlink()):
        return False
    ours, its = ((link.parent / link.readlink()).parent.resolve() for link in (path, model))
    return ours == its or path.resolve().parent == model.resolve().parent
