"""The types that ONNX's schemas allow for a node's inputs and outputs."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import onnx_ir as ir
from onnx import defs

from trtq.graph.nodes import op_of


class Formal(NamedTuple):
    """An input or output as its operator's schema declares it."""

    name: str
    variable: str | None
    """Formals with the same variable have the same type."""
    types: frozenset[str]


Formals = tuple[Formal, ...]


def formals(node: ir.Node, opset: int) -> tuple[Formals, Formals]:
    """One for each input and each output, or none for an operator that ONNX does not know."""
    return _formals(op_of(node), opset, len(node.inputs), len(node.outputs))


@cache
def _formals(op: str, opset: int, inputs: int, outputs: int) -> tuple[Formals, Formals]:
    if not defs.has(op, opset):
        return (), ()
    schema = defs.get_schema(op, opset)
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}

    def spread(declared: Sequence[defs.OpSchema.FormalParameter], count: int) -> Formals:
        # The last may stand for any number.
        each = [*declared, *list(declared[-1:]) * count][:count]
        return tuple(
            Formal(
                p.name,
                p.type_str if p.is_homogeneous and p.type_str in allowed else None,
                frozenset(allowed.get(p.type_str, [p.type_str])),
            )
            for p in each
        )

    return spread(schema.inputs, inputs), spread(schema.outputs, outputs)
