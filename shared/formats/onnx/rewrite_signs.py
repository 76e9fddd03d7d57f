"""Sees in a model's outline that a rewrite matches, without loading the graph library.

It knows only the plainest signs. A search runs the rewrites themselves to find all matches.
"""

from collections.abc import Iterator

from trtq.shared.formats.onnx.outline import Node, Outline
from trtq.shared.model.rewrites import FEW_CHANNELS, REWRITES


def likely_rewrites(outline: Outline) -> list[str]:
    found = set(rewrites_by_node(outline).values())
    return [name for name in REWRITES if name in found]


def rewrites_by_node(outline: Outline) -> dict[str, str]:
    """By the name of a convolution, a Softmax or a part of GELU."""
    writers = {name: node for node in outline.nodes for name in node.outputs}

    def sources(node: Node, op: str) -> list[Node]:
        return [writers[n] for n in node.inputs if n in writers and writers[n].op == op]

    def signs(node: Node) -> Iterator[str]:
        if node.op == "Conv" and (rewrite := _for_convolution(node, outline)):
            yield rewrite
        elif node.op == "Softmax":
            products = [p for n in (node, *sources(node, "Add")) for p in sources(n, "MatMul")]
            if any(len(sources(product, "Mul")) == 2 for product in products):
                yield "attention"
        has_gelu = node.op == "Gelu" and node.attributes.get("approximate") != b"tanh"
        if has_gelu or (node.op == "Add" and sources(node, "Erf")):
            yield "tanh_gelu"

    return {
        node.name or f"node_of_{node.outputs[0]}": name
        for node in outline.nodes
        for name in signs(node)
    }


def _for_convolution(node: Node, outline: Outline) -> str | None:
    weight = outline.weights.get(node.inputs[1]) if len(node.inputs) > 1 else None
    match weight and weight.shape, node.attributes.get("strides"), node.attributes.get("group", 1):
        case (_, int(channels), int(rows), int(columns)), [int(down), int(across)], 1:
            if channels <= FEW_CHANNELS and down == across > 1:
                return "patch_matmul" if max(rows, columns) <= down else "space_to_depth"
    return None
