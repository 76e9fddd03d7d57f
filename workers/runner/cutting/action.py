"""The runner's `cut` action: leaves a part of the model, its inputs and its spec in the folder."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from trtq.graph import files
from trtq.graph.cutting.private_names import replace_names
from trtq.graph.cutting.private_values import lookalike, replace_weights
from trtq.graph.cutting.whole import UNKNOWN, WholeModel
from trtq.graph.draft import Recipe
from trtq.graph.errors import InvalidOriginal
from trtq.graph.nodes import all_nodes, defined_in, name_of
from trtq.graph.tensors import tensor_of
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import Array, all_shapes, generate
from trtq.shared.formats.grammar import Shape
from trtq.shared.formats.onnx.analysis import class_outputs, inputs_with_roles, own_precision
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.cut_models import CutModel, GraphNode
from trtq.shared.model.cuts import CUT_FOLDER, CUT_RECORD, RAW_INPUTS
from trtq.shared.model.specs import INPUTS_FILE, Model, Spec
from trtq.shared.model.tensors import Tensor
from trtq.shared.values import fingerprint
from trtq.workers.runner.conversion.action import calibration_batches
from trtq.workers.runner.cutting.edges import EdgeValues
from trtq.workers.runner.cutting.options import options_for_cut, plan_for_cut
from trtq.workers.runner.inputs import make_feed
from trtq.workers.runner.session import Feed, Outputs
from trtq.workers.runner.work import Work

_ENTRY = "model/model.onnx"
_MOST_SIZES = 64


def cut(work: Work) -> None:
    with work.phase("Cutting the model"):
        try:
            record = _Cutter(work).cut()
        except InvalidOriginal as error:
            message = f"the model cannot be cut, since it is not valid ONNX: {error}."
            raise JobFailure("unsupported_model", message, "export it again") from None
    (work.folder / CUT_RECORD).write_text(record.model_dump_json(exclude_defaults=True), "utf-8")


class _Cutter:
    def __init__(self, work: Work) -> None:
        spec = work.spec
        assert spec.model and spec.plan and spec.cut
        self._work, self._original, self._plan, self._cut = work, spec.model, spec.plan, spec.cut
        self._folder = work.folder / CUT_FOLDER
        self._rng = np.random.default_rng(0)
        options = work.options
        recipe = Recipe(keep_fp32=options.keep_fp32, inline=not options.plugin_files)
        self._whole = whole = WholeModel(
            work.folder / spec.model.entry, recipe, options.mark_outputs, options.unmark_outputs
        )
        feed = make_feed(work, spec.model.inputs, spec.plan.shapes)
        self._is_whole = spec.cut.nodes is None
        positions = range(len(whole.nodes)) if spec.cut.nodes is None else sorted(spec.cut.nodes)
        self._chosen = [whole.nodes[at] for at in positions]
        edges = list(whole.inputs) if self._is_whole else whole.edges_into(self._chosen)
        self._types = whole.types({name: array.shape for name, array in feed.items()})
        self._edges = EdgeValues(whole, edges, feed, self._types, work.folder)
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
        tensors = {name: name for name in map(name_of, defined_in(model.graph))}
        nodes = {name: name for node in all_nodes(model) if (name := node.name)}
        operators: dict[str, str] = {}
        if "weights" in hidden:
            replace_weights(model, self._rng)
        if "names" in hidden:
            tensors, nodes, operators = replace_names(model)
        about, precision = self._save(model)
        inputs = dict(zip(self._inputs, about.inputs, strict=True))
        self._write_inputs(inputs)
        timed = _shapes(inputs, self._edges.values)
        at_ends = [[_shapes(inputs, values) for values in each] for each in ends]
        plan = plan_for_cut(about, timed, at_ends, self._work.options.use_profile if ends else 0)
        in_fp32 = [new for old, new in nodes.items() if old in whole.kept_fp32]
        requested = options_for_cut(self._work.spec, about, plan, tensors, nodes, in_fp32)
        renamed = *tensors.items(), *nodes.items(), *operators.items()
        return CutModel(
            spec=Spec(kind="build", requested=requested, model=about, plan=plan),
            graph=list(map(_listed, whole.nodes, whole.sources)) if self._is_whole else (),
            original_names={new: old for old, new in renamed if new != old},
            made_up=self._edges.made_up,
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

    def _part(self, others: Sequence[Outputs]) -> ir.Model:
        whole, values, frozen = self._whole, self._edges.values, self._cut.frozen
        outputs = whole.outputs if self._is_whole else whole.edges_out_of(self._chosen)
        model = whole.part(self._chosen, self._inputs + self._constants, outputs)
        free = {} if frozen else whole.types({})
        for value in list(model.graph.inputs):
            array = values[name := name_of(value)]
            if name in self._constants:
                model.graph.inputs.remove(value)
                value.const_value = tensor_of(array)
                model.graph.register_initializer(value)
            elif frozen or name not in whole.inputs:
                value.type = ir.TensorType(ir.DataType.from_numpy(array.dtype))
                sizes = [array.shape, *(each[name].shape for each in others)]
                value.shape = _common_shape(sizes, free.get(name, UNKNOWN).shape)
        whole.declare_outputs(model, self._types, as_stated=self._is_whole and not frozen)
        return model

    def _save(self, model: ir.Model) -> tuple[Model, str]:
        # A large model's weights go beside it, where the user's own may be too.
        weights = f"weights-{fingerprint(self._original.digest, self._cut.to_json())[:8]}.bin"
        files.save(model, path := self._folder / _ENTRY, weights)
        outline = read_outline(path)
        changes = {
            "name": Path(_ENTRY).name if "names" in self._cut.hidden else self._original.name,
            "files": {},
            "entry": _ENTRY,
            "inputs": tuple(inputs_with_roles(outline)),
            "outputs": tuple(outline.outputs),
            "class_outputs": class_outputs(outline),
        }
        return self._original.model_copy(update=changes), own_precision(outline)

    def _write_inputs(self, inputs: Mapping[str, Tensor]) -> None:
        """`inputs` are those of the saved model, by their names in the original."""

        def batch(values: Outputs) -> Outputs:
            found = {tensor.name: values[name] for name, tensor in inputs.items()}
            data = [t.name for t in inputs.values() if not t.holds_shape]
            private = data if "inputs" in self._cut.hidden else []
            return found | {name: lookalike(found[name], self._rng) for name in private}

        _write_npz(self._folder / INPUTS_FILE, timed := batch(self._edges.values))
        (self._folder / RAW_INPUTS).mkdir()
        for index, array in enumerate(timed.values()):
            (self._folder / RAW_INPUTS / f"{index}.bin").write_bytes(array.tobytes())
        for index, feed in enumerate(calibration_batches(self._work)):
            _write_npz(self._folder / f"calibration/{index:06}.npz", batch(self._edges.on(feed)))


def _listed(node: ir.Node, sources: Sequence[int]) -> GraphNode:
    outputs = list(map(name_of, node.outputs))
    return GraphNode(name=node.name, op=node.op_type, sources=sources, outputs=outputs)


def _common_shape(seen: Sequence[Shape], inferred: ir.Shape | None) -> ir.Shape:
    """An axis is dynamic if it is so in the whole model, or has other sizes on other feeds."""
    sizes: list[int | None] = []
    axes = inferred if inferred is not None and len(inferred) == len(seen[0]) else seen[0]
    for at, (size, axis) in enumerate(zip(seen[0], axes, strict=True)):
        # An axis that inference merely cannot work out has a name of its making.
        named = not isinstance(axis, int) and axis.value and not axis.value.startswith("unk__")
        sizes.append(None if named or any(each[at : at + 1] != (size,) for each in seen) else size)
    return ir.Shape(sizes)


def _shapes(inputs: Mapping[str, Tensor], values: Outputs) -> dict[str, Shape]:
    return all_shapes({t.name: values[name] for name, t in inputs.items()}, list(inputs.values()))


def _write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """numpy.savez takes some names for its own arguments. Types that NumPy lacks become float32."""
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array if array.dtype.isbuiltin == 1 else array.astype(np.float32))
