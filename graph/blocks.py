"""Finds each node's place among the model's own modules, from what its exporter left."""

import re
from collections.abc import Sequence
from itertools import groupby, takewhile

import onnx_ir as ir

from trtq.graph.building import operands
from trtq.graph.nodes import name_of

Path = tuple[str, ...]


def blocks_of(nodes: Sequence[ir.Node]) -> dict[ir.Node, Path]:
    """`/bert/layer.3/attention/query/MatMul` is in the block `("layer", "3", "attention")`.

    A block reaches one step past its number. A node that names no module joins the one before it.
    """
    paths = {node: _modules(node) for node in nodes}
    numbered = [path[: at - 1] for path in paths.values() if (at := _number_at(path))]
    shared = _common_start(numbered or [path[:-1] for path in paths.values() if path])
    blocks: dict[ir.Node, Path] = {}
    for node, whole in paths.items():
        path = whole[len(_common_start([whole, shared])) :] or whole[-1:]
        sources = (blocks.get(source) for source in node.predecessors())
        end = 1 if (at := _number_at(path)) is None else at + 2
        blocks[node] = path[:end] or next(filter(None, sources), ())
    return blocks


def _common_start(paths: Sequence[Path]) -> Path:
    alike = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
    return tuple(parts[0] for parts in alike)


def _number_at(path: Path) -> int | None:
    return next((at for at, part in enumerate(path) if part.isdigit()), None)


def _modules(node: ir.Node) -> Path:
    """TorchScript puts them in a node's name. The default exporter lists them, or names weights."""
    scopes = re.findall("'(.*?)'", node.metadata_props.get("pkg.torch.onnx.name_scopes", ""))
    # An exporter merges equal weights, so one that others read too may have another's name.
    weights = (name_of(v) for v in operands(node) if v.is_initializer() and len(v.uses()) == 1)
    own = node.name or ""
    names = [
        own.rpartition("/")[0] if own.startswith("/") else "",
        # A rewrite replaces `conv1.weight`, and leaves `conv1.weight_bias`.
        *(name.rpartition(".weight")[0] for name in weights),
        *scopes[-2:-1],
    ]
    parts = re.findall(r"[^/.]+", next(filter(None, names), ""))
    return tuple(part for part, _ in groupby(parts))  # As in `/layer1/layer1.0`.
