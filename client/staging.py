"""Writes models and arrays that are in memory to files, which is what the service takes."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from trtq.shared.api.operations import Use
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, trying_to

if TYPE_CHECKING:
    from onnx import ModelProto

    from trtq.shared.formats.arrays import Array

ModelLike: TypeAlias = "PathLike | ModelProto"
_TAKE_ARRAYS = ("inputs", "calibration_data", "labels")


def path_of(model: ModelLike | Sequence[ModelLike]) -> PathLike:
    """A method's route has written any model that was in memory to a file."""
    if not isinstance(model, str | os.PathLike):
        raise BadInput("a list was given in the place of one model.", "give the model itself")
    return model


class Staging(ExitStack):
    """The files last as long as the `with` block. Paths pass through, and cost nothing."""

    def path(self, name: str) -> Path:
        with trying_to("make a temporary folder"):
            return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="trtq-")), name)

    def argument(self, use: Use | None, value: Any) -> Any:
        """A method's argument, with a path in the place of each model or array."""
        if use not in (Use.MODEL, Use.WEIGHTS, Use.OPTIONS) or value is None:
            return value
        if isinstance(value, Sequence) and not isinstance(value, str | bytes):
            return [self.argument(use, each) for each in value]
        if use is Use.OPTIONS:
            return {name: self._option(name, each) for name, each in value.items()}
        return self._model(value)

    def _model(self, model: ModelLike) -> PathLike:
        if isinstance(model, str | os.PathLike):
            return model
        import onnx

        if not isinstance(model, onnx.ModelProto):
            raise BadInput(
                f"a model cannot be of type {type(model).__name__}.",
                "give the path of an ONNX file, or an onnx.ModelProto",
            )
        with trying_to("write the model to a temporary file"):
            _save_model(model, path := self.path("model.onnx"))
        return path

    def _option(self, name: str, value: object) -> object:
        if name not in _TAKE_ARRAYS or isinstance(value, str | os.PathLike | None):
            return value
        from trtq.shared.formats.labels import write_labels

        with trying_to(f"write {name}= to a temporary file"):
            if name != "labels":
                return self._data(name, value)
            write_labels(path := self.path("labels.npy"), _as_array(value, "labels="))
            return path

    def _data(self, option: str, data: object) -> Path:
        """One batch becomes a file. Several, which may come from a generator, become a folder."""
        if _is_batch(data) or not isinstance(data, Iterable):
            _save_batch(data, path := self.path(f"{option}.safetensors"), option)
            return path
        (folder := self.path(option)).mkdir()
        for number, batch in enumerate(data):
            _save_batch(batch, folder / f"batch {number}.safetensors", option)
        if not any(folder.iterdir()):
            raise BadInput(f"{option}= gave no batch.", "a generator can be used only once")
        return folder


def _is_batch(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "__array__")


def _save_batch(batch: object, path: Path, option: str) -> None:
    from trtq.shared.formats.arrays import write_arrays

    if not _is_batch(batch):
        raise BadInput(
            f"{option}= holds a batch of type {type(batch).__name__}.",
            "give a dictionary of arrays by input name, or a list of such dictionaries",
        )
    named = batch if isinstance(batch, Mapping) else {"arr_0": batch}
    write_arrays(path, {str(n): _as_array(a, f"'{n}' of {option}=") for n, a in named.items()})


def _as_array(value: object, what: str) -> Array:
    import numpy as np

    try:
        array = np.asarray(value)
        if array.dtype.kind in "OSUMmc" or array.dtype.type is np.void:
            raise TypeError(f"its type is {array.dtype}")
    # PyTorch raises RuntimeError for a tensor that has a gradient.
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadInput(
            f"{what} is not an array of numbers: {error}", "give a NumPy array"
        ) from None
    # In this host's byte order, and of the very type that `write_arrays` knows.
    return array.astype(np.dtype(array.dtype.name), copy=False).view(np.dtype(array.dtype.name))


def _save_model(model: ModelProto, path: Path) -> None:
    import onnx
    from google.protobuf.message import EncodeError

    if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
        raise BadInput(
            "the ModelProto keeps its weights in other files, and does not say in which folder.",
            "give the model's path, or load it with onnx.load(PATH)",
        )
    with suppress(EncodeError, ValueError):  # Some builds of protobuf cannot even measure 2 GiB.
        if model.ByteSize() < onnx.checker.MAXIMUM_PROTOBUF:
            path.write_bytes(model.SerializeToString())
            return
    copy = onnx.ModelProto()
    copy.CopyFrom(model)  # Saving in this way takes the weights out of the model that is saved.
    onnx.save(copy, path, save_as_external_data=True, location="weights")
