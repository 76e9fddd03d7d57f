"""Chooses the nodes to quantize."""

from collections.abc import Mapping
from typing import NamedTuple

import onnx_ir as ir

from trtq.graph import operators as ops
from trtq.graph.nodes import bodies, floats, name_of, op_of
from trtq.graph.precision.flow import Flow
from trtq.shared.model.conversion import Kept, Unquantized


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


def choose_targets(
    flow: Flow, kept: Mapping[ir.Node, Kept], smooth: bool
) -> tuple[list[Quantizable], dict[ir.Node, Unquantized]]:
    """Those that multiply an activation by a weight, and why each of the others is left.

    A product of two activations, as in attention, is left. TensorRT fuses attention in FP16, and
    its probabilities are mostly too small for one 8-bit scale.
    """
    fixed = {None, *flow.constants}
    for node in flow.nodes:
        if fixed.issuperset(node.inputs) and op_of(node) not in ops.RANDOM and not bodies(node):
            fixed.update(node.outputs)
    targets, skipped = [], {}
    for node in flow.nodes:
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
        else:
            at, smoothed = weights[0], smooth and _is_own_matrix(flow, node, factors[1])
            activation = Operand(name_of(factors[1 - at]), smoothed)
            targets.append(Quantizable(node, at, name_of(factors[at]), activation))
    return targets, skipped


def _is_own_matrix(flow: Flow, node: ir.Node, weight: ir.Value) -> bool:
    """Whether the node takes its activation's last axis through a matrix that nothing else reads."""
    matrix = weight in flow.constants and len(flow.constants[weight].shape) == 2
    alone = len(weight.uses()) == 1 and not weight.is_graph_output()
    return matrix and alone and not node.attributes.get_int("transA", 0)
