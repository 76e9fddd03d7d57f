"""The whole model, in the one form that every cut of it starts from."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

import onnx_ir as ir
from onnx_ir.passes import common as passes

from trtq.graph import files
from trtq.graph import operators as ops
from trtq.graph.draft import ModelDraft, Recipe
from trtq.graph.editing import Editor
from trtq.graph.errors import ONNX_ERRORS
from trtq.graph.inference import forget_types, inferred
from trtq.graph.inlining import inline
from trtq.graph.nodes import all_nodes, defined_in, is_standard, name_of, nodes_in, outputs_of
from trtq.graph.origins import Origins, erase_origins, is_requested, own_name
from trtq.graph.protos import rebuilt, to_proto
from trtq.graph.tidying import WITH_PLAIN_INITIALIZERS, unify_constants
from trtq.shared.formats.grammar import Shape
from trtq.shared.model.cut_models import leading_to

Types = Mapping[str, ir.TypeAndShape]
UNKNOWN = ir.TypeAndShape(None, None)


class WholeModel:
    """It takes a model as it is, since what is wrong with it may be the very thing to keep."""

    def __init__(
        self, path: Path, recipe: Recipe, marked: Sequence[str], unmarked: Collection[str]
    ) -> None:
        draft = ModelDraft(files.load(path), recipe, path.parent)
        Origins(draft.model, recipe.keep_fp32)
        with suppress(*ONNX_ERRORS):
            inline(draft)
        self._model = model = draft.model
        graph = model.graph
        unify_constants(model)
        _name_nodes(model)
        self.kept_fp32 = {node.name for node in all_nodes(model) if is_requested(node)}
        erase_origins(model)
        self.declared = {name_of(v): ir.TypeAndShape(v.type, v.shape) for v in graph.outputs}
        """The types of the outputs, as the model states them."""
        outputs = [value for value in graph.outputs if value.name not in unmarked]
        by_name = {value.name: value for value in defined_in(graph)}
        outputs += [by_name[name] for name in marked if name in by_name]
        graph.outputs[:] = list(dict.fromkeys(outputs))
        self.outputs = list(map(name_of, graph.outputs))
        passes.LiftConstantsToInitializersPass(size_limit=0)(model)
        self._values = {name_of(value): value for value in (*graph.outputs, *defined_in(graph))}
        self._stated = {
            n: ir.TypeAndShape(v.type, v.shape) for n, v in self._values.items() if v.type
        }
        graph.outputs.clear()
        forget_types(model)
        self._proto = to_proto(model)
        self.nodes = list(graph)
        self._position = {node: at for at, node in enumerate(self.nodes)}
        self.sources = [self._writers(self._reads([node])) for node in self.nodes]
        """For each node, the positions of those that it reads from."""
        self.inputs = {
            name_of(value): value for value in graph.inputs if not value.is_initializer()
        }

    def _reads(self, nodes: Iterable[ir.Node]) -> dict[ir.Value, None]:
        """The main graph's values that these nodes read, in their subgraphs too."""
        inputs = (value for node in nodes_in(nodes) for value in node.inputs)
        return dict.fromkeys(v for v in inputs if v and v.graph is self._model.graph)

    def _writers(self, values: Iterable[ir.Value]) -> list[int]:
        return [self._position[node] for value in values if (node := value.producer())]

    def edges_into(self, chosen: Sequence[ir.Node]) -> list[str]:
        """What these nodes read from the model's inputs, and from other nodes."""
        read, own = self._reads(chosen), set(outputs_of(chosen))
        from_nodes = [name_of(value) for value in read if value.producer() and value not in own]
        return [name for name, value in self.inputs.items() if value in read] + from_nodes

    def edges_out_of(self, chosen: Sequence[ir.Node]) -> list[str]:
        """The outputs of a cut. Each beyond those that the whole model held could undo a fusion."""
        others = set(self.nodes).difference(chosen)
        outside = self._reads(node for node in others if node.op_type not in ops.MEASURING)
        inside, found = self._reads(chosen).keys(), []
        for node in chosen:
            results = [value for value in node.outputs if value.name]
            wanted = [value for value in results if value in outside or value.name in self.outputs]
            found += wanted or results[: inside.isdisjoint(results)]
        return list(map(name_of, found))

    def fixed(self, given: Collection[str], frozen: bool) -> set[str]:
        """The tensors that no input's data can change. `given` are inputs that count as constants."""
        fixed = {*self._model.graph.initializers.values(), *(self._values[name] for name in given)}
        for at in leading_to(self.sources, range(len(self.nodes))):
            node = self.nodes[at]
            chance = any(inner.op_type in ops.RANDOM for inner in nodes_in([node]))
            measures = frozen and node.op_type in ops.MEASURING
            if measures or (fixed.issuperset(self._reads([node])) and not chance):
                fixed.update(node.outputs)
        return set(map(name_of, fixed))

    def part(
        self, chosen: Sequence[ir.Node], inputs: Sequence[str], outputs: Sequence[str]
    ) -> ir.Model:
        """A copy with none of the model's metadata. Its new inputs and outputs may lack types."""
        whole = self._model
        taken, given = ([self._values[name] for name in names] for names in (inputs, outputs))
        weights = [value for value in (*self._reads(chosen), *given) if value.is_initializer()]
        view = ir.GraphView(
            taken, given, nodes=chosen, initializers=weights, opset_imports=whole.opset_imports
        )
        view.name, version = "shrunk", max(whole.ir_version, WITH_PLAIN_INITIALIZERS)
        functions = list(whole.functions.values())
        part = rebuilt(ir.Model(cast(ir.Graph, view), ir_version=version, functions=functions))
        passes.RemoveUnusedFunctionsPass()(part)  # type: ignore[no-untyped-call]
        passes.RemoveUnusedOpsetsPass()(part)
        forget_types(part)
        return part

    def leading_to(self, tensors: Sequence[str]) -> ir.Model:
        """The part that computes these tensors from the model's own inputs."""
        before = leading_to(self.sources, self._writers(self._values[name] for name in tensors))
        chosen = [self.nodes[at] for at in sorted(before)]
        return self.part(chosen, self.edges_into(chosen), tensors)

    def types(self, shapes: Mapping[str, Shape]) -> Types:
        """What ONNX infers where inputs have these shapes, or else what the model states."""
        with suppress(*ONNX_ERRORS):
            return self._stated | inferred(self._proto, shapes)
        return self._stated

    def likely_type(self, name: str, types: Types) -> tuple[ir.DataType, ir.Shape]:
        """Where ONNX cannot tell, the result of a node is taken to be like its first input."""
        chain: dict[ir.Value, ir.TypeAndShape] = {}
        value: ir.Value | None = self._values[name]
        while value and value not in chain:
            chain[value], node = types.get(name_of(value), UNKNOWN), value.producer()
            value = next(iter(self._reads([node])), None) if node else None
        dtypes = (each.type.dtype for each in chain.values() if type(each.type) is ir.TensorType)
        shapes = (each.shape for each in chain.values() if each.shape is not None)
        return next(dtypes, ir.DataType.FLOAT), next(shapes, ir.Shape(()))

    def declare_outputs(self, part: ir.Model, types: Types, as_stated: bool) -> None:
        """Gives a part's outputs their types. `types` are the whole model's, at the job's shapes."""
        found: Types = {}
        for output in part.graph.outputs:
            if not output.is_graph_input():
                output.type = output.shape = None
        with suppress(*ONNX_ERRORS):
            found = inferred(to_proto(part), {})
        for output in part.graph.outputs:
            name, writer = name_of(output), output.producer()
            stated = as_stated and name in self.declared
            known = self.declared[name] if stated else found.get(name, UNKNOWN)
            output.type, output.shape = known.type, known.shape
            if stated or type(known.type) not in (ir.TensorType, type(None)):
                continue
            dtype, shape = self.likely_type(name, types)
            output.type = known.type or ir.TensorType(dtype)
            needs_a_rank = name in self.declared or (writer and not is_standard(writer))
            if known.shape is None and needs_a_rank:
                output.shape = ir.Shape([None] * len(shape))


def _name_nodes(model: ir.Model) -> None:
    """An error gives a node with no name by its number, which is another in each cut."""
    editor, seen = Editor(model), set[str]()
    for node in all_nodes(model):
        name = own_name(node)
        node.name = name = editor.name(name) if name in seen else name
        seen.add(name)
