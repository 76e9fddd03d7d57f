"""The patterns by which users pick nodes: a node's name, a glob, or `op:TYPE`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from trtq.shared.errors import BadInput, suggest
from trtq.shared.formats.onnx.outline import Outline
from trtq.shared.text import quoted


class NodeName(NamedTuple):
    name: str
    op: str


def node_name(name: str, outputs: Sequence[str]) -> str:
    """A node with no name of its own goes by that of its first output."""
    return name or next(filter(None, outputs), "")


def node_names(outline: Outline) -> list[NodeName]:
    """Those of the main graph, in the file's order, and then those of subgraphs and functions."""
    nodes = outline.nodes + outline.nested_nodes
    return [NodeName(node_name(node.name, node.outputs), node.op) for node in nodes]


def select(patterns: Sequence[str], nodes: Sequence[NodeName], flag: str) -> set[NodeName]:
    """Refuses a pattern that matches nothing. A node's exact name is never read as a glob."""
    names, ops = dict.fromkeys(n.name for n in nodes), sorted({f"op:{n.op}" for n in nodes})
    exact = names.keys() & patterns
    chosen = {node for node in nodes if node.name in exact}
    for pattern in (pattern for pattern in patterns if pattern not in exact):
        if not (found := {node for node in nodes if _matches(node, pattern)}):
            raise BadInput(
                f"{flag} '{pattern}' matches no node.{suggest(pattern, [*names, *ops])}",
                f"a glob, a node's name such as {quoted(names, 8)}, or one of {quoted(ops, 40)}",
            )
        chosen |= found
    return chosen


def _matches(node: NodeName, pattern: str) -> bool:
    prefix, _, op = pattern.lower().partition(":")
    if prefix == "op":
        return fnmatchcase(node.op.lower(), op.strip())
    return fnmatchcase(node.name, pattern)
