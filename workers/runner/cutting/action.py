"""The runner's `cut` action: leaves a part of the model, its inputs and its spec in the folder."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from onnx import ModelProto, TypeProto, ValueInfoProto, helper

from trtq.shared.formats.arrays import Array, generate
from trtq.shared.formats.grammar import Shape
from trtq.shared.formats.onnx.analysis import inputs_with_roles, own_precision
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.cuts import CUT_FOLDER, CUT_RECORD, RAW_INPUTS
from trtq.shared.model.shrinking import CutModel
from trtq.shared.model.specs import INPUTS_FILE, Model, Spec
from trtq.shared.model.tensors import Tensor
from trtq.shared.values import fingerprint
from trtq.workers.runner.conversion.action import calibration_batches
from trtq.workers.runner.conversion.protos import all_nodes, defined_in
from trtq.workers.runner.cutting import anonymizing
from trtq.workers.runner.cutting.edges import EdgeValues
from trtq.workers.runner.cutting.options import options_for_cut, plan_for_cut
from trtq.workers.runner.cutting.whole import WholeModel, inferred, is_standard
from trtq.workers.runner.inputs import make_feed
from trtq.workers.runner.session import Feed, Outputs
from trtq.workers.runner.work import Work

_ENTRY = "model/model.onnx"
_MOST_SIZES = 64


def cut(work: Work) -> None:
    with work.phase("Cutting the model"):
        record = _Cutter(work).cut()
    (work.folder / CUT_RECORD).write_text(record.model_dump_json(exclude_defaults=True), "utf-8")


class _Cutter:
    def __init__(self, work: Work) -> None:
        spec = work.spec
        assert spec.model and spec.plan and spec.cut
        self._work, self._original, self._plan, self._cut = work, spec.model, spec.plan, spec.cut
        self._folder = work.folder / CUT_FOLDER
        self._rng = np.random.default_rng(0)
        self._whole = whole = WholeModel(work.folder / spec.model.entry, work.options)
        feed = make_feed(work, spec.model.inputs, spec.plan.shapes)
        self._is_whole = spec.cut.nodes is None
        self._chosen = set(range(len(whole.nodes)) if spec.cut.nodes is None else spec.cut.nodes)
        edges = list(whole.inputs) if self._is_whole else whole.edges_into(self._chosen)
        types = whole.types({name: array.shape for name, array in feed.items()})
        self._edges = EdgeValues(whole, edges, feed, types, work.folder)
        sizes = [t.name for t in spec.model.inputs if t.holds_shape and spec.cut.frozen]
        # TensorRT folds a size that cannot change. As an input it would call for other kernels.
        static = not any(tensor.dynamic for tensor in spec.model.inputs)
        fixed = whole.fixed(sizes, spec.cut.frozen or static)
        self._inputs = [name for name in edges if name not in fixed]
        self._constants = [name for name in edges if name in fixed]

    def cut(self) -> CutModel:
        whole, hidden = self._whole, self._cut.hidden
        ends = [[self._outlined(feed) for feed in feeds] for feeds in self._profile_feeds()]
        batches = map(self._outlined, calibration_batches(self._work))
        others = [] if self._cut.frozen else [*batches, *(end for each in ends for end in each)]
        model = self._part(others)
        tensors = {name: name for name in defined_in(model.graph)}
        nodes = {node.name: node.name for node in all_nodes(model)}
        if "weights" in hidden:
            anonymizing.replace_weights(model, whole.store, self._rng)
        if "names" in hidden:
            tensors, nodes = anonymizing.replace_names(model)
        about, precision = self._save(model)
        inputs = dict(zip(self._inputs, about.inputs, strict=True))
        self._write_inputs(inputs)
        timed = _shapes(inputs, self._edges.values)
        at_ends = [[_shapes(inputs, values) for values in each] for each in ends]
        plan = plan_for_cut(about, timed, at_ends, self._work.options.use_profile if ends else 0)
        kept = [new for old, new in nodes.items() if old in whole.kept_fp32]
        requested = options_for_cut(self._work.spec, about, plan, tensors, nodes, kept)
        return CutModel(
            spec=Spec(kind="build", requested=requested, model=about, plan=plan),
            graph=whole.listed() if self._is_whole else (),
            original_names={n: o for o, n in (*tensors.items(), *nodes.items()) if n != o},
            made_up=self._edges.made_up,
            attributes_with_data=anonymizing.attributes_with_data(model),
            own_precision=precision,
        )

    def _profile_feeds(self) -> Iterator[Iterator[Feed]]:
        def at(ends: Mapping[str, Shape]) -> Feed:
            shapes = {**self._plan.shapes, **ends}
            return {t.name: generate(t, shapes[t.name], 0) for t in self._original.inputs}

        for profile in () if self._cut.frozen else self._plan.profiles:
            yield (at({name: bounds[end] for name, bounds in profile.items()}) for end in range(3))

    def _outlined(self, feed: Feed) -> Outputs:
        """The edges on another feed. Of those too large to hold sizes, only the shapes are kept."""
        return {
            name: array if array.size <= _MOST_SIZES else np.broadcast_to(0, array.shape)
            for name, array in self._edges.on(feed).items()
        }

    def _part(self, others: Sequence[Outputs]) -> ModelProto:
        whole, values = self._whole, self._edges.values
        free = {} if self._cut.frozen else whole.types({})
        inputs = [self._declared(name, others, free.get(name)) for name in self._inputs]
        outputs = whole.outputs if self._is_whole else whole.edges_out_of(self._chosen)
        model = whole.part(self._chosen, inputs, outputs)
        for name in self._constants:
            code = helper.np_dtype_to_tensor_dtype(values[name].dtype)
            whole.store.write(model.graph.initializer.add(name=name), values[name], code)
        self._declare_outputs(model)
        return model

    def _declared(
        self, name: str, others: Sequence[Outputs], free: TypeProto | None
    ) -> ValueInfoProto:
        """An axis is dynamic if it is so in the whole model, or has other sizes on other feeds."""
        if name in self._whole.inputs and not self._cut.frozen:
            stated: ValueInfoProto = self._whole.inputs[name]
            return stated
        array = self._edges.values[name]
        sizes = [values[name].shape for values in others]
        if free and len(axes := free.tensor_type.shape.dim) == array.ndim:
            # An axis that inference merely cannot work out has a name of its making.
            given = [axis.dim_param and not axis.dim_param.startswith("unk__") for axis in axes]
            sizes.append(tuple(-1 if g else n for g, n in zip(given, array.shape, strict=True)))
        shape = [
            size if all(other[axis : axis + 1] == (size,) for other in sizes) else None
            for axis, size in enumerate(array.shape)
        ]
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, code, shape)

    def _declare_outputs(self, model: ModelProto) -> None:
        whole, found = self._whole, inferred(model)
        stated = {value.name: value.type for value in whole.model.graph.output}
        for output in model.graph.output:
            name = output.name
            as_stated = self._is_whole and not self._cut.frozen and name in stated
            output.type.CopyFrom(stated[name] if as_stated else found.get(name, TypeProto()))
            if as_stated or output.type.WhichOneof("value") not in (None, "tensor_type"):
                continue
            kind, likely = output.type.tensor_type, self._edges.likely_type(name)
            kind.elem_type = kind.elem_type or likely.elem_type
            foreign = name in whole.writer and not is_standard(whole.nodes[whole.writer[name]])
            if not kind.HasField("shape") and (foreign or name in stated):
                kind.shape.SetInParent()
                for _ in likely.shape.dim:
                    kind.shape.dim.add()

    def _save(self, model: ModelProto) -> tuple[Model, str]:
        # A large model's weights go beside it, where the user's own may be too.
        weights = f"weights-{fingerprint(self._original.digest, self._cut.to_json())[:8]}.bin"
        self._whole.store.save(model, path := self._folder / _ENTRY, weights)
        outline = read_outline(path)
        changes = {
            "files": {},
            "entry": _ENTRY,
            "inputs": tuple(inputs_with_roles(outline)),
            "outputs": tuple(outline.outputs),
        }
        return self._original.model_copy(update=changes), own_precision(outline)

    def _write_inputs(self, inputs: Mapping[str, Tensor]) -> None:
        """`inputs` are those of the saved model, by their names in the original."""

        def batch(values: Outputs) -> Outputs:
            hide = "inputs" in self._cut.hidden
            return {
                tensor.name: anonymizing.lookalike(values[name], self._rng)
                if hide and not tensor.holds_shape
                else values[name]
                for name, tensor in inputs.items()
            }

        _write_npz(self._folder / INPUTS_FILE, timed := batch(self._edges.values))
        (self._folder / RAW_INPUTS).mkdir()
        for index, array in enumerate(timed.values()):
            (self._folder / RAW_INPUTS / f"{index}.bin").write_bytes(array.tobytes())
        for index, feed in enumerate(calibration_batches(self._work)):
            _write_npz(self._folder / f"calibration/{index:06}.npz", batch(self._edges.on(feed)))


def _shapes(inputs: Mapping[str, Tensor], values: Outputs) -> dict[str, Shape]:
    return {
        t.name: tuple(values[name].ravel().tolist()) if t.holds_shape else values[name].shape
        for name, t in inputs.items()
    }


def _write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """numpy.savez takes some names for its own arguments. Types that NumPy lacks become float32."""
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array if array.dtype.isbuiltin == 1 else array.astype(np.float32))
