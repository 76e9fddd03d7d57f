"""The `select_early` pass: where only one token is kept, the layers before it compute only that.

A classifier reads the first token of its last block. That block's output product and its
feed-forward layers treat each token alone, so the other tokens' results would be thrown away.
"""

import onnx_ir as ir

from trtq.graph.building import Builder, operands, rank_of, scalar_of, size_of
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.inference import infer_types
from trtq.graph.nodes import constant_of, op_of

_ELEMENTWISE = frozenset({
    "Add", "Cast", "Div", "Erf", "Gelu", "Mul", "Relu", "Sigmoid", "Sub", "Tanh",
})  # fmt: skip
_TOKENS = -2
"""The axis before the features. It is counted from the end, as broadcasting does."""


def select_early(draft: ModelDraft) -> list[ir.Node]:
    infer_types(draft.model, follow_sizes=True)
    editor, changed = Editor(draft.model), []
    for gather in filter(_picks_a_token, list(draft.model.graph)):
        nodes = _only_for(gather)
        if not any(node.op_type == "MatMul" for node in nodes):
            continue
        source, index = operands(gather)
        new, picked = Builder(editor, gather), dict[ir.Value, ir.Value]()
        for node in nodes:
            inputs = operands(node)
            for at in _token_inputs(node) or ():
                if (value := inputs[at]) not in picked:
                    picked[value] = new("Gather", value, [int(scalar_of(index) or 0)], axis=_TOKENS)
                inputs[at] = picked[value]
            copy = Builder(editor, node)(node.op_type, *inputs, **node.attributes)
            picked[node.outputs[0]] = copy
        new.replace(gather.outputs[0], new("Squeeze", picked[source], [_TOKENS]))
        changed += nodes
    return changed


def _picks_a_token(node: ir.Node) -> bool:
    if op_of(node) != "Gather":
        return False
    source, index = operands(node)
    rank, axis = rank_of(source) or 0, node.attributes.get_int("axis", 0)
    is_one = scalar_of(index) is not None and rank_of(index) == 0
    return is_one and rank > 2 and axis % rank == rank + _TOKENS and size_of(source, _TOKENS) != 1


def _only_for(gather: ir.Node) -> list[ir.Node]:
    """The nodes that treat each token alone and whose results go nowhere else, in their order."""
    found = {gather: None}
    for node in reversed(list(gather.graph or ())):
        result = node.outputs[0]
        readers = result.uses()
        if not readers or result.is_graph_output() or not _token_inputs(node):
            continue
        if all(n is gather or (n in found and at in (_token_inputs(n) or ())) for n, at in readers):
            found[node] = None
    return list(reversed(found))[:-1]


def _token_inputs(node: ir.Node) -> list[int] | None:
    """The positions of the inputs that have tokens. None for a node that may mix them."""
    op, inputs = op_of(node), operands(node)
    if op == "LayerNormalization" and len(node.outputs) == 1:
        over_features = node.attributes.get_int("axis", -1) in (-1, (rank_of(inputs[0]) or 0) - 1)
        return [0] if over_features and all(rank_of(each) == 1 for each in inputs[1:]) else None
    if op == "MatMul":
        return [0] if constant_of(inputs[1]) is not None and rank_of(inputs[1]) == 2 else None
    if op not in _ELEMENTWISE or None in map(rank_of, inputs):
        return None
    tokens = {
        at: each.shape[_TOKENS]
        for at, each in enumerate(inputs)
        if each.shape and len(each.shape) > 1
    }
    tokens = {at: size for at, size in tokens.items() if size != 1}
    # Of two sizes that are not known to be equal, one may be 1 when the model runs.
    sizes = set(tokens.values())
    unnamed = len(tokens) > 1 and ir.SymbolicDim(None) in sizes
    return list(tokens) if len(sizes) == 1 and not unnamed else None
