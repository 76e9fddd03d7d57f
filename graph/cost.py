"""Counts the FLOPs and the bytes of each node of a model, at given shapes."""

from collections import Counter
from collections.abc import Mapping
from math import prod
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from trtq.graph import files
from trtq.graph import operators as ops
from trtq.graph.blocks import blocks_of
from trtq.graph.building import operands, writer
from trtq.graph.draft import ModelDraft, Recipe
from trtq.graph.inference import infer_types
from trtq.graph.inlining import inline
from trtq.graph.nodes import dtype_of, inputs_at, is_standard, name_of, op_of, outputs_of, values_of
from trtq.graph.rewrites.folding import fix_sizes, fold_once
from trtq.graph.tidying import PLUGINS, tidy
from trtq.shared.formats.grammar import Shape
from trtq.shared.model.explanations import NodeCost, WorkKind

_PRECISIONS = {
    "FLOAT": "fp32", "FLOAT16": "fp16", "BFLOAT16": "bf16", "FLOAT8E4M3FN": "fp8", "INT8": "int8",
    "UINT8": "int8",
}  # fmt: skip
_MULTIPLYING = ops.WEIGHTED | {"Attention", "Einsum"}
_ALIGNED_BITS = 128
"""Tensor cores take channels in groups of this size."""


def count(
    path: Path, shapes: Mapping[str, Shape], values: Mapping[str, Shape] | None = None
) -> list[NodeCost]:
    """The main graph's nodes, without those that compute only from constants and sizes.

    `values` are those of the inputs that hold a shape. No two of the nodes get the same name.
    """
    graph = _with_all_sizes(path, shapes, values or {})
    varying, nodes = set(graph.inputs), []
    for node in graph:
        draws_or_branches = op_of(node) in ops.RANDOM | ops.CONTROL
        if draws_or_branches or (op_of(node) not in ops.MEASURING and varying & {*node.inputs}):
            varying.update(node.outputs)
            nodes.append(node)
    attention = {each for node in nodes for each in _attention_around(node, varying)}
    blocks = blocks_of(nodes)
    _name_apart(nodes)
    return [_cost(node, varying, node in attention, blocks[node]) for node in nodes]


def _with_all_sizes(
    path: Path, shapes: Mapping[str, Shape], values: Mapping[str, Shape]
) -> ir.Graph:
    """The part of the graph that its outputs need, with every size that can be inferred."""
    draft = ModelDraft(files.load(path), Recipe(fixed_sizes=shapes), path.parent)
    tidy(draft.model)
    inline(draft)
    fix_sizes(draft)
    model, graph = draft.model, draft.model.graph
    RemoveUnusedNodesPass()(model)
    for value in graph.inputs:
        if (given := values.get(name_of(value))) is not None and (dtype := dtype_of(value)):
            value.const_value = ir.tensor(
                np.array(given, dtype.numpy()).reshape(_sizes(value) or ())
            )
            graph.register_initializer(value)
    for value in graph.outputs:
        if (node := value.producer()) and is_standard(node):
            value.type = value.shape = None  # An exporter may state the sizes of its example.
    infer_types(model, follow_sizes=True)
    while None in map(_sizes, outputs_of(graph)) and fold_once(model):
        infer_types(model, follow_sizes=True)
    return graph


def _name_apart(nodes: list[ir.Node]) -> None:
    seen = Counter[str]()
    for node in nodes:
        name = node.name or f"node_of_{name_of(node.outputs[0])}"  # As TensorRT's parser does.
        seen[name] += 1
        node.name = name if seen[name] == 1 else f"{name} ({seen[name]})"


def _cost(node: ir.Node, varying: set[ir.Value], attends: bool, block: tuple[str, ...]) -> NodeCost:
    op, flops = op_of(node), _flops(node)
    inputs, results = operands(node), [value for value in node.outputs if value.name]
    multiplies = op in _MULTIPLYING
    return NodeCost(
        name=node.name or "",
        op=op.removeprefix(f"{PLUGINS}."),
        work=WorkKind.ATTENTION if attends else _work(op),
        block=block,
        precision=_precision((inputs if multiplies else results)[0]),
        flops=flops,
        multiplies=multiplies,
        weight_bytes=sum(_bytes(each) for each in inputs if multiplies and each not in varying),
        reads={name_of(value): _bytes(value) for value in inputs if value in varying},
        writes={name_of(value): _bytes(value) for value in results},
        shapes=tuple(sizes for value in results if (sizes := _sizes(value)) is not None),
        misaligned=op == "Conv" and bool(flops) and _is_misaligned(node),
    )


def _work(op: str) -> WorkKind:
    if op in _MULTIPLYING:
        other = WorkKind.CONVOLUTIONS if op.startswith("Conv") else WorkKind.PRODUCTS
        return WorkKind.ATTENTION if op == "Attention" else other
    if op.endswith("Normalization"):
        return WorkKind.NORMS
    if op in ops.MOVING - {"TopK", "Where"} or op in ops.QUANTIZING:
        return WorkKind.MOVING
    return WorkKind.ELEMENTWISE if op in ops.ELEMENTWISE else WorkKind.OTHER


def _sizes(value: ir.Value) -> tuple[int, ...] | None:
    """None unless all are known. Some exporters write -1 for one that is not."""
    if value.shape is None or not value.shape.is_static():
        return None
    sizes = value.shape.numpy()
    return sizes if min(sizes, default=0) >= 0 else None


def _as_stored(value: ir.Value) -> ir.Value:
    """The 8 bits that a dequantized tensor comes from, transposed or not. Its reader takes those."""
    source = operands(node)[0] if (node := writer(value, "Transpose")) else value
    return operands(node)[0] if (node := writer(source, "DequantizeLinear")) else value


def _precision(value: ir.Value) -> str | None:
    dtype = dtype_of(_as_stored(value))
    return _PRECISIONS.get(dtype.name) if dtype else None


def _bytes(value: ir.Value) -> int:
    dtype, sizes = dtype_of(_as_stored(value)), _sizes(value)
    if sizes is None or dtype is None or dtype is ir.DataType.STRING:
        return 0
    return prod(sizes) * dtype.bitwidth // 8


def _flops(node: ir.Node) -> int | None:
    """Whatever multiplies no matrices counts one for each value of its largest tensor."""
    op, tensors = op_of(node), [*operands(node), node.outputs[0]]
    if _work(op) is WorkKind.MOVING:
        return 0
    known = [sizes for each in tensors if (sizes := _sizes(each)) is not None]
    if len(known) < len(tensors):
        return None
    *given, result = known
    match op:
        case "Conv":
            return 2 * prod(result) * prod(given[1][1:])
        case "ConvTranspose":
            return 2 * prod(given[0]) * prod(given[1][1:])
        case "MatMul":
            return 2 * prod(result) * given[0][-1]
        case "Gemm":
            return 2 * prod(given[0]) * result[1]
        case "Attention":
            cached = [sizes[-2] for key in inputs_at(node, [4]) if (sizes := _sizes(key))]
            keys = given[1][-2] + sum(cached)
            return 2 * keys * (prod(given[0]) + prod(result))
        case "Einsum":
            return _einsum_flops(node.attributes.get_string("equation", ""), given)
    is_light = _work(op) is not WorkKind.OTHER or op in ops.SUMMARIZING or op.startswith("Reduce")
    return max(map(prod, known)) if is_light else None


def _einsum_flops(equation: str, given: list[tuple[int, ...]]) -> int | None:
    terms = equation.replace(" ", "").partition("->")[0].split(",")
    if "." in equation or len(terms) != 2:
        return None
    return 2 * prod(dict(zip("".join(terms), (*given[0], *given[1]), strict=True)).values())


def _is_misaligned(conv: ir.Node) -> bool:
    """A depthwise convolution has kernels of its own."""
    weight = operands(conv)[1]
    if not (sizes := _sizes(weight)) or not (dtype := dtype_of(weight)):
        return False
    groups = conv.attributes.get_int("group") or 1
    channels = sizes[0] // groups, sizes[1]
    is_depthwise = groups > 1 and sizes[1] == 1
    return not is_depthwise and any(n * dtype.bitwidth % _ALIGNED_BITS for n in channels)


def _attention_around(softmax: ir.Node, varying: set[ir.Value]) -> set[ir.Node]:
    """A Softmax between two products of activations, with the nodes that handle its scores."""
    if op_of(softmax) != "Softmax" or not (scores := _sizes(softmax.outputs[0])):
        return set()

    def are_scores(value: ir.Value) -> bool:
        # A mask may have their size, but more readers, since the blocks share it.
        return prod(_sizes(value) or ()) == prod(scores) and len(value.consumers()) <= 2

    found, pending = {softmax}, [softmax]
    while pending:
        for value in filter(are_scores, values_of(pending.pop())):
            new = {node for node in (value.producer(), *value.consumers()) if node} - found
            found |= new
            pending += (node for node in new if op_of(node) not in _MULTIPLYING)
    products = [node for node in found if op_of(node) in _MULTIPLYING]
    of_activations = all(varying.issuperset(operands(node)) for node in products)
    return found if len(products) == 2 and of_activations else set()
