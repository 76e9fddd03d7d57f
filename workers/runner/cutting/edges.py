"""The values on the edges into a cut, as the whole model has them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import onnx_ir as ir
import onnxruntime

from trtq.graph import files
from trtq.graph.cutting.whole import Types, WholeModel
from trtq.graph.protos import rebuilt
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import generate
from trtq.shared.formats.onnx.outline import DTYPES
from trtq.shared.model.tensors import Tensor
from trtq.workers.runner.onnxruntime.loading import LoadedModel
from trtq.workers.runner.onnxruntime.widening import widen
from trtq.workers.runner.session import Feed, Outputs

_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


class EdgeValues:
    def __init__(
        self, whole: WholeModel, names: Sequence[str], feed: Feed, types: Types, folder: Path
    ) -> None:
        """`feed` is the one on which the model failed, and `types` are those at its shapes."""
        self._whole, self._types, self._folder, self._numbers = whole, types, folder, count()
        self._names, self._feed = names, feed
        dtypes = {name: each.type.dtype for name, each in types.items() if each.type}
        self._halves = {name: dtype for name, dtype in dtypes.items() if dtype in _HALVES}
        self._parts: list[LoadedModel] = []
        self.values: Outputs = {name: feed[name] for name in names if name in feed}
        inner = [name for name in names if name not in feed]
        for name in inner:
            if name in types and type(types[name].type) is not ir.TensorType:
                raise JobFailure(
                    "unsupported_model", f"'{name}' is not a tensor, so it cannot be an input."
                )
        if inner:
            self._compute(inner)
        self.made_up = [name for name in inner if name not in self.values]
        for name in self.made_up:
            dtype, axes = whole.likely_type(name, types)
            shape = tuple(max(size, 1) if isinstance(size, int) else 1 for size in axes)
            tensor = Tensor(name=name, dtype=DTYPES[dtype], shape=shape)
            self.values[name] = generate(tensor, shape, 0)

    def on(self, feed: Feed) -> Outputs:
        """For another feed. An edge that cannot be computed there keeps its first value."""
        values = self.values | {name: feed[name] for name in self._names if name in feed}
        for part in self._parts:
            with suppress(JobFailure):
                values |= self._run(part, feed)
        return values

    def _compute(self, names: Sequence[str]) -> None:
        """An operator that ONNX Runtime lacks may lie before only some of them."""
        model = self._whole.leading_to(names)
        for widened in (False, True) if self._halves else (False,):
            with suppress(JobFailure):
                part = self._load(rebuilt(model, widen) if widened else model)
                self.values |= self._run(part, self._feed)
                self._parts.append(part)
                return
        if middle := len(names) // 2:
            self._compute(names[:middle])
            self._compute(names[middle:])

    def _load(self, model: ir.Model) -> LoadedModel:
        path = self._folder / f"edges-{next(self._numbers)}" / "model.onnx"
        files.save(model, path)
        as_written = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            return LoadedModel(path, graph_optimization_level=as_written)
        finally:
            path.unlink()

    def _run(self, part: LoadedModel, feed: Feed) -> Outputs:
        values = part.run({each.name: feed[each.name] for each in part.session.get_inputs()})
        for name in values.keys() & self._halves.keys():
            values[name] = values[name].astype(self._halves[name].numpy())
        return values
