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
    exact = {node.name for node in nodes} & set(patterns)
    matched = [_matches(pattern, nodes, flag) for pattern in patterns if pattern not in exact]
    return {node for node in nodes if node.name in exact}.union(*matched)


def _matches(pattern: str, nodes: Sequence[NodeName], flag: str) -> set[NodeName]:
    prefix, _, op = pattern.partition(":")
    if prefix.lower() == "op":
        if found := {n for n in nodes if fnmatchcase(n.op.lower(), op.strip().lower())}:
            return found
        ops = sorted({node.op for node in nodes})
        raise BadInput(
            f"{flag} '{pattern}' matches no node.{suggest(op, ops)}",
            f"op: with one of {quoted(ops, 40)}",
        )
    if found := {node for node in nodes if fnmatchcase(node.name, pattern)}:
        return found
    names = list(dict.fromkeys(node.name for node in nodes))
    by_type = [f"op:{node.op}" for node in nodes if node.op.lower() == pattern.lower()]
    raise BadInput(
        f"{flag} '{pattern}' matches no node.{suggest(pattern, by_type or names)}",
        f"a node's name, a glob or op:TYPE; the nodes are {quoted(names, 8)}",
    )
