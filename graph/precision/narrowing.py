"""The `narrow` pass: nodes compute in a 16-bit type, with casts wherever two types meet."""

from collections.abc import Collection

import onnx_ir as ir

from trtq.graph import operators as ops
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.nodes import bodies, floats, inputs_at, is_float, op_of, set_constant
from trtq.graph.origins import origins_by_reason
from trtq.graph.precision.borders import take_narrow
from trtq.graph.precision.flow import Flow, moves
from trtq.graph.precision.formats import FORMATS, FP32, NumberFormat
from trtq.graph.precision.fp32_nodes import narrowed_positions, split_nodes
from trtq.graph.precision.ranges import constants_out_of_range, largest_finite
from trtq.graph.tensors import computed
from trtq.shared.errors import BadInput


def narrow(draft: ModelDraft) -> list[ir.Node]:
    recipe = draft.recipe
    if recipe.precision not in ("fp16", "bf16"):
        return []
    flow, to = Flow(draft), FORMATS[recipe.precision]
    out_of_range = recipe.out_of_range or constants_out_of_range(flow, to)
    nodes, kept = split_nodes(flow, to, out_of_range)
    (Rounding if recipe.on_cpu else Narrowing)(draft, flow, to).apply(nodes)
    draft.findings |= {
        "rounded_on_cpu": recipe.on_cpu,
        "converted_nodes": len(nodes),
        "kept_fp32": origins_by_reason(kept),
        "out_of_range": out_of_range,
    }
    return nodes


class Narrowing:
    """Gives nodes the narrow type. The inputs and outputs of the graphs stay FP32.

    Tensors keep their names, so that options and results can refer to them.
    """

    def __init__(self, draft: ModelDraft, flow: Flow, to: NumberFormat) -> None:
        self.flow, self.to, self.editor = flow, to, Editor(draft.model)
        self._refitting = draft.recipe.out_of_range is not None
        self.narrowed: dict[ir.Value, ir.Value] = {}
        """For a value of the original, its 16-bit form, which may be the same value."""
        self._widened: dict[ir.Value, ir.Value] = {}

    def apply(self, nodes: Collection[ir.Node]) -> None:
        narrow = {(node, at) for node in nodes for at in narrowed_positions(node)}
        reads = [
            (node, at)
            for node in self.flow.nodes
            for at, value in enumerate(node.inputs)
            if is_float(value) and op_of(node) not in ops.MEASURING
        ]
        wide = {node.inputs[at] for node, at in reads if (node, at) not in narrow}
        for value in dict.fromkeys(node.inputs[at] for node, at in reads if (node, at) in narrow):
            if value in self.flow.constants:
                self._narrow_constant(value, shared=value in wide or value.is_graph_output())
        for node in nodes:
            for value in floats(node.outputs):
                self.retype(node, value)
        for node, at in reads:
            convert = self._as_narrow if (node, at) in narrow else self.as_wide
            node.replace_input_with(at, convert(*inputs_at(node, [at])))
        for scan in (node for node in self.flow.nodes if op_of(node) == "Scan"):
            self.cast_before_scan(scan)

    def cast_before_scan(self, scan: ir.Node) -> None:
        """TensorRT cannot build a body that begins by casting the rows that it is given."""
        [body], rows = bodies(scan), scan.attributes["num_scan_inputs"].as_int()
        for at in range(len(body.inputs) - rows, len(body.inputs)):
            row = body.inputs[at]
            if row in self.narrowed and not row.is_graph_output():
                take_narrow(row, self.to, self.editor)
                scan.replace_input_with(at, self.cast(inputs_at(scan, [at])[0], self.to))

    def _narrow_constant(self, value: ir.Value, shared: bool) -> None:
        """A constant that FP32 nodes read too keeps its exact values for them."""
        tensor, to = self.flow.constants[value], self.to
        if self._refitting and (peak := largest_finite(tensor.numpy())) > to.largest:
            raise BadInput(
                f"the weight '{value.name}' now reaches {peak:.3g}, and the engine holds it in "
                f"{to.name}, which ends at {to.largest:.5g}.",
                "build a new engine from this model; it will keep that weight in fp32",
            )
        if shared:
            name = f"{value.name}_{to.name}"
            self.narrowed[value] = self.editor.constant(name, self.rounded(tensor), value.graph)
        else:
            set_constant(value, self.rounded(tensor))
            self.narrowed[value] = value

    def rounded(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        return computed(tensor, self.to.cast, self.to.code)

    def retype(self, node: ir.Node, result: ir.Value) -> None:
        if node.op_type == "Cast":
            node.attributes.add(ir.AttrInt64("to", self.to.code))
        elif node.op_type == "ConstantOfShape":
            fill = self.rounded(node.attributes["value"].as_tensor())
            node.attributes.add(ir.AttrTensor("value", fill))
        if result.is_graph_output():
            border = self.editor.succeed(result, f"{result.name}_{self.to.name}")
            self.narrowed[self.cast(result, FP32, border)] = result
        else:
            self.narrowed[result] = result

    def _as_narrow(self, value: ir.Value) -> ir.Value:
        if value not in self.narrowed:
            self.narrowed[value] = self.cast_down(value)
        return self.narrowed[value]

    def cast_down(self, value: ir.Value) -> ir.Value:
        return self.cast(value, self.to)

    def as_wide(self, value: ir.Value) -> ir.Value:
        if self.narrowed.get(value) is value and value not in self._widened:
            self._widened[value] = self.cast(value, FP32)
        return self._widened.get(value, value)

    def cast(self, source: ir.Value, to: NumberFormat, result: ir.Value | None = None) -> ir.Value:
        wanted, name = result or f"{source.name}_{to.name}", f"{source.name}/to_{to.name}"
        return self.editor.node("Cast", [source], wanted, name, source.graph, to=to.code)


class Rounding(Narrowing):
    """The same conversion for a CPU: each node computes in FP32 on values rounded to 16 bits.

    ONNX Runtime has almost no BF16 kernels. For FP16 it widens whole stretches of a graph by
    itself, and so hides the overflow that a GPU would have.
    """

    def rounded(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        return computed(tensor, lambda values: FP32.cast(self.to.cast(values)), FP32.code)

    def retype(self, node: ir.Node, result: ir.Value) -> None:
        if not moves(node) or node.op_type in ("Cast", "CastLike", "ConstantOfShape"):
            rounded = self.editor.succeed(result, f"{result.name}_unrounded")
            result = self.cast(self.cast(result, self.to), FP32, rounded)
        self.narrowed[result] = result

    def cast_before_scan(self, scan: ir.Node) -> None:
        pass

    def cast_down(self, value: ir.Value) -> ir.Value:
        return self.cast(super().cast_down(value), FP32)

    def as_wide(self, value: ir.Value) -> ir.Value:
        return value
