"""Finds attention: `Softmax(scale * query @ key + mask) @ value`, however an exporter spelled it."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import onnx_ir as ir

from trtq.graph.building import (
    Builder,
    like,
    only_reader,
    operands,
    rank_of,
    scalar_of,
    writer,
)
from trtq.graph.nodes import dtype_of, op_of
from trtq.graph.origins import is_requested
from trtq.graph.rewrites.bounds import bounds_of

_AXES_AS_INPUT = 18


class Block(NamedTuple):
    softmax: ir.Node
    products: tuple[ir.Node, ir.Node]
    query: ir.Value
    key: ir.Value
    """Transposed, as the product takes it."""
    value: ir.Value
    result: ir.Value
    scale: float
    mask: ir.Value | None
    """Added to the scores. None also for one that holds only zeros."""
    zeroes_masked_rows: bool
    """A row with nothing to attend to can occur, and must give zeros."""
    is_plain: bool
    """It has one scale, which is not on the key, and nothing needless."""

    @property
    def origin(self) -> ir.Node:
        """The node that the new ones stand for. If --keep-fp32 names one, it must keep them all."""
        nodes = self.softmax, *self.softmax.predecessors(), *self.products
        return next(filter(is_requested, nodes), self.softmax)

    def with_zeroed_rows(self, new: Builder, result: ir.Value, opset: int) -> ir.Value:
        """Asks the mask which rows are empty, which leaves the products free to be fused."""
        if not (self.zeroes_masked_rows and self.mask):
            return result
        as_input, as_attribute = ([[-1]], None) if opset >= _AXES_AS_INPUT else ([], [-1])
        largest = new("ReduceMax", self.mask, *as_input, axes=as_attribute)
        attends = new("Greater", largest, like(self.mask, -inf))
        return new("Where", attends, result, like(self.result, 0))


def blocks_in(graph: ir.Graph) -> Iterator[Block]:
    """Each is matched only once the caller has dealt with those before it."""
    for node in list(graph):
        if op_of(node) == "Softmax" and (block := _around(node)):
            yield block


def _around(softmax: ir.Node) -> Block | None:
    scores, weights = operands(softmax)[0], softmax.outputs[0]
    rank = rank_of(scores)
    if softmax.attributes.get_int("axis", -1) not in (-1, rank and rank - 1):
        return None
    unguarded = _without_nan(weights)
    second = only_reader(unguarded or weights, "MatMul")
    if not second or second.inputs[0] is not (unguarded or weights):
        return None
    for product, mask in _with_and_without_mask(scores):
        product, scale = _unscaled(product)
        if not (first := writer(product, "MatMul")) or not dtype_of(scores):
            continue
        (query, query_scale), (key, key_scale) = map(_unscaled, operands(first))
        # A vector has no rows, and a scalar no axis to reduce.
        if 1 in map(rank_of, (query, key, operands(second)[1])) or (mask and rank_of(mask) == 0):
            return None
        least, most = bounds_of(mask) if mask else (0, 0)
        # Even a mask of zeros can give the scores more axes, or longer ones.
        idle = bool(mask) and least == most == 0 and _never_widens(product, scores)
        return Block(
            softmax,
            (first, second),
            query,
            key,
            value=operands(second)[1],
            result=second.outputs[0],
            scale=scale * query_scale * key_scale,
            mask=None if idle else mask,
            zeroes_masked_rows=bool(unguarded) and least == -inf,
            is_plain=key_scale == 1 and 1 in (scale, query_scale) and not (idle or unguarded),
        )
    return None


def _without_nan(weights: ir.Value) -> ir.Value | None:
    """The result of `Where(IsNaN(weights), 0, weights)`, if that is all that reads them."""
    readers = {op_of(node): node for node in weights.consumers()}
    if len(weights.uses()) != 2 or readers.keys() != {"IsNaN", "Where"}:
        return None
    test, zero, kept = operands(readers["Where"])
    fits = test is readers["IsNaN"].outputs[0] and scalar_of(zero) == 0 and kept is weights
    return readers["Where"].outputs[0] if fits else None


def _with_and_without_mask(scores: ir.Value) -> list[tuple[ir.Value, ir.Value | None]]:
    if add := writer(scores, "Add"):
        one, other = operands(add)
        return [(one, other), (other, one)]
    return [(scores, None)]


def _unscaled(value: ir.Value) -> tuple[ir.Value, float]:
    """What the value is a multiple of, and by which constant."""
    if node := writer(value, "Mul", "Div"):
        one, other = operands(node)
        for factor, constant in [(one, other), (other, one)][: 1 + (node.op_type == "Mul")]:
            if (number := scalar_of(constant)) and rank_of(factor) == rank_of(value):
                inner, scale = _unscaled(factor)
                return inner, scale * number if node.op_type == "Mul" else scale / number
    return value, 1.0


def _never_widens(product: ir.Value, scores: ir.Value) -> bool:
    if product.shape is None or rank_of(product) != rank_of(scores):
        return False
    return all(a != 1 or b == 1 for a, b in zip(product.shape, scores.shape or (), strict=True))
