"""Which of a model's tensors can be checked, by making them outputs."""

from trtq.shared.formats.onnx.outline import Node, Outline


def computed_tensors(outline: Outline) -> dict[str, Node]:
    """The tensors that depend on input values and are used, with their nodes, in graph order."""
    data = {tensor.name for tensor in outline.inputs if not tensor.holds_shape}
    used = {name for node in outline.nodes + outline.nested_nodes for name in node.inputs}
    used |= {tensor.name for tensor in outline.outputs}
    found: dict[str, Node] = {}
    for node in outline.nodes:
        # A subgraph reads outer tensors without naming them as inputs.
        reads_data = node.op in ("If", "Loop", "Scan") or data.intersection(node.inputs)
        if reads_data and node.op not in ("Shape", "Size"):
            data.update(filter(None, node.outputs))
            found |= {name: node for name in node.outputs if name and name in used}
    return found
