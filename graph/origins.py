"""Remembers for each node which one of the user's model it came from.

The mark is the node's doc string, since ONNX's inliner and version converter keep nothing else.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import onnx_ir as ir

from trtq.graph.nodes import all_nodes, name_of, nodes_in
from trtq.shared.formats.onnx.patterns import NodeName, node_name, select

Why = TypeVar("Why")
_REQUESTED, _PLAIN = "+", "-"


def origin_of(node: ir.Node) -> str:
    """The name by which the user knows it."""
    return (node.doc_string or "")[1:]


def origins_of(nodes: Iterable[ir.Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(origin_of, nodes)))


def origins_by_reason(reasons: Mapping[ir.Node, Why]) -> dict[Why, tuple[str, ...]]:
    groups = defaultdict(list)
    for node, why in reasons.items():
        groups[why].append(node)
    return {why: origins_of(nodes) for why, nodes in groups.items()}


def is_requested(node: ir.Node) -> bool:
    """Whether --keep-fp32 names it."""
    return (node.doc_string or "").startswith(_REQUESTED)


def request(node: ir.Node) -> None:
    """Keeping a control node keeps all that it runs."""
    for each in nodes_in([node]):
        each.doc_string = _REQUESTED + origin_of(each)


def own_name(node: ir.Node) -> str:
    return node_name(node.name or "", list(map(name_of, node.outputs)))


class Origins:
    def __init__(self, model: ir.Model, keep_fp32: Sequence[str]) -> None:
        names = {node: NodeName(own_name(node), node.op_type) for node in all_nodes(model)}
        chosen = select(keep_fp32, list(names.values()), "--keep-fp32")
        for node, name in names.items():
            node.doc_string = _PLAIN + name.name
        for node in (node for node, name in names.items() if name in chosen):
            request(node)
        self._by_tensor: dict[str, str | None] = {}
        self.mark_new_nodes(model)

    def mark_new_nodes(self, model: ir.Model) -> None:
        """One that writes an old tensor stands for its old writer, and any other for its reader."""
        for node in reversed(list(nodes_in(model.graph))):
            tensors = [value.name for value in node.outputs if value.name]
            if not node.doc_string:
                readers = [reader.doc_string for reader in node.successors()]
                node.doc_string = next(
                    filter(None, [*map(self._by_tensor.get, tensors), *readers]), None
                )
            self._by_tensor.update(dict.fromkeys(tensors, node.doc_string))


def erase_origins(model: ir.Model) -> None:
    for node in all_nodes(model):
        node.doc_string = None
