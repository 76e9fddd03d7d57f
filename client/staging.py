"""Writes models and arrays that are in memory to files, which is what the service takes."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, explain

if TYPE_CHECKING:
    from onnx import ModelProto

    from trtq.shared.formats.arrays import Array

ModelLike: TypeAlias = "PathLike | ModelProto"


def is_in_memory(option: str, value: object) -> bool:
    takes_arrays = option in ("inputs", "calibration_data", "labels")
    return takes_arrays and not isinstance(value, str | os.PathLike | None)


class Staging:
    """The files last as long as the `with` block. Paths pass through, and cost nothing."""

    def __init__(self) -> None:
        self._folders = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folders.close()

    def _path(self, name: str) -> Path:
        return Path(self._folders.enter_context(tempfile.TemporaryDirectory(prefix="trtq-")), name)

    def model(self, model: ModelLike) -> PathLike:
        if isinstance(model, str | os.PathLike):
            return model
        import onnx

        if not isinstance(model, onnx.ModelProto):
            raise BadInput(
                f"a model cannot be of type {type(model).__name__}.",
                "give the path of an ONNX file, or an onnx.ModelProto",
            )
        try:
            _save_model(model, path := self._path("model.onnx"))
        except OSError as error:
            raise explain(error, "write the model to a temporary file") from None
        return path

    def toml(self, table: Mapping[str, Any]) -> Path:
        import tomli_w

        try:
            (path := self._path("table.toml")).write_text(tomli_w.dumps(table), "utf-8")
        except RecursionError:
            raise BadInput("the file's tables nest too deeply.", "check the file") from None
        except OSError as error:
            raise explain(error, "write a temporary file") from None
        return path

    def models(self, models: ModelLike | Sequence[ModelLike]) -> list[PathLike]:
        if isinstance(models, str) or not isinstance(models, Sequence):
            return [self.model(models)]
        return [self.model(model) for model in models]

    def options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        staged = dict(options)
        for name, value in options.items():
            if is_in_memory(name, value):
                try:
                    staged[name] = (
                        self._labels(value) if name == "labels" else self._data(name, value)
                    )
                except OSError as error:
                    raise explain(error, f"write {name}= to a temporary file") from None
        return staged

    def _labels(self, labels: object) -> Path:
        from trtq.shared.formats.labels import write_labels

        write_labels(path := self._path("labels.npy"), _as_array(labels, "labels="))
        return path

    def _data(self, option: str, data: object) -> Path:
        """One batch becomes a file. Several, which may come from a generator, become a folder."""
        if _is_batch(data) or not isinstance(data, Iterable):
            _save_batch(data, path := self._path(f"{option}.safetensors"), option)
            return path
        (folder := self._path(option)).mkdir()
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
    try:
        if model.ByteSize() < onnx.checker.MAXIMUM_PROTOBUF:
            path.write_bytes(model.SerializeToString())
            return
    except (EncodeError, ValueError):
        pass  # Some builds of protobuf cannot even measure a message of 2 GiB.
    copy = onnx.ModelProto()
    copy.CopyFrom(model)  # Saving in this way takes the weights out of the model that is saved.
    onnx.save(copy, path, save_as_external_data=True, location="weights")
