"""Chooses the nodes to quantize. For a GPU, that follows NVIDIA's Model Optimizer."""

from collections.abc import Collection, Mapping
from math import inf, prod
from typing import NamedTuple

import onnx_ir as ir

from trtq.graph import operators as ops
from trtq.graph.building import only_reader, operands
from trtq.graph.draft import Recipe
from trtq.graph.nodes import bodies, floats, name_of, op_of
from trtq.graph.origins import is_requested
from trtq.graph.precision.flow import Flow
from trtq.graph.rewrites.attention_blocks import blocks_in
from trtq.shared.model.conversion import Kept, Unquantized

_TILE = 16
"""The 8-bit kernels take channels in groups of this many."""
_LARGEST_FP8_FILTER = 32


class Operand(NamedTuple):
    """An activation that is quantized once for all the nodes that read it in the same way."""

    name: str
    smoothed: bool


class Quantizable(NamedTuple):
    """A node to quantize. Its tensors have the names that they had before any cast was added."""

    node: ir.Node
    weight_at: int
    weight: str
    activation: Operand
    has_own_matrix: bool
    """It takes its activation's last axis through a matrix that nothing else reads."""

    @property
    def transposed(self) -> bool:
        return bool(self.node.attributes.get_int("transB", 0))

    def channel_axis(self, rank: int) -> int | None:
        """The weight's axis of output channels, where it has one that TensorRT can scale."""
        if self.weight_at != 1:
            return None
        if self.node.op_type == "Conv":
            return 0
        if self.node.op_type == "ConvTranspose":
            return 1 if self.node.attributes.get_int("group", 1) == 1 else None
        return int(not self.transposed) if rank == 2 else None


class Companion(NamedTuple):
    """An input that is quantized although its node has no weight."""

    node: ir.Node
    at: int
    activation: Operand


def choose_targets(
    flow: Flow, kept: Mapping[ir.Node, Kept], recipe: Recipe
) -> tuple[list[Quantizable], dict[ir.Node, Unquantized]]:
    """Those that multiply an activation by a weight, and why each of the others is left."""
    fixed = {None, *flow.constants}
    for node in flow.nodes:
        if fixed.issuperset(node.inputs) and op_of(node) not in ops.RANDOM and not bodies(node):
            fixed.update(node.outputs)
    targets, skipped = [], {}
    for node in flow.nodes:
        if op_of(node) in ops.HEAVY - ops.WEIGHTED:
            skipped[node] = Unquantized.OPERATOR
        if op_of(node) not in ops.WEIGHTED or len(factors := floats(node.inputs[:2])) < 2:
            continue
        weights = [at for at in (0, 1) if factors[at] in fixed]
        # A node that is kept only because FP16 would not do is quantized from FP32.
        if kept.get(node) in (Kept.REQUESTED, Kept.INDEX):
            skipped[node] = Unquantized.KEPT
        elif node.graph is not flow.model.graph:
            skipped[node] = Unquantized.SUBGRAPH
        elif len(weights) != 1:
            skipped[node] = Unquantized.NO_WEIGHTS
        elif why := _against_8_bits(node, factors, recipe):
            skipped[node] = why
        else:
            at, own = weights[0], _is_own_matrix(flow, node, factors[1])
            activation = Operand(name_of(factors[1 - at]), own and recipe.precision == "int8")
            targets.append(Quantizable(node, at, name_of(factors[at]), activation, own))
    return targets, skipped


def _against_8_bits(node: ir.Node, factors: list[ir.Value], recipe: Recipe) -> Unquantized | None:
    if recipe.on_cpu:
        return None
    left, right = (_known_sizes(each) for each in factors)
    if node.op_type in ops.PRODUCTS:
        *rows, _ = left[::-1] if node.attributes.get_int("transA", 0) else left
        is_slow = prod(rows) == 1 or min(right[-2:]) < _TILE
    elif recipe.precision == "fp8":
        is_slow = min(right[:2]) <= _TILE or prod(right[2:]) > _LARGEST_FP8_FILTER
    else:
        return Unquantized.TOOLCHAIN if recipe.has_8_bit_faults else None
    return Unquantized.SLOWER if is_slow else None


def _known_sizes(value: ir.Value) -> list[float]:
    """A size that is not known counts as large."""
    return [size if isinstance(size, int) else inf for size in value.shape or (None, None)]


def choose_companions(
    flow: Flow, quantized: Collection[ir.Node], recipe: Recipe
) -> list[Companion]:
    """The factors of attention, and the skip input of an Add that follows a convolution.

    While that input is a float, the convolution cannot hand over an 8-bit result.
    """
    if recipe.on_cpu or recipe.has_8_bit_faults:
        return []
    inputs: dict[ir.Node, list[int]] = {}
    for block in blocks_in(flow.model.graph):
        inputs |= {product: [0, 1] for product in block.products}
    for node in quantized:
        if node.op_type == "Conv" and (add := only_reader(node.outputs[0], "Add")):
            inputs.setdefault(add, [1 - operands(add).index(node.outputs[0])])
    return [
        Companion(node, at, Operand(name_of(operands(node)[at]), smoothed=False))
        for node, positions in inputs.items()
        if flow.constants.keys().isdisjoint(node.inputs) and not is_requested(node)
        for at in positions
    ]


def _is_own_matrix(flow: Flow, node: ir.Node, weight: ir.Value) -> bool:
    matrix = weight in flow.constants and len(flow.constants[weight].shape) == 2
    alone = len(weight.uses()) == 1 and not weight.is_graph_output()
    return matrix and alone and not node.attributes.get_int("transA", 0)
