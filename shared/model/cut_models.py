"""What a `cut` job gives: a smaller model, and the graph of the whole one."""

from collections.abc import Iterable, Sequence

from trtq.shared.model.specs import Spec
from trtq.shared.values import Value

Sources = Sequence[Sequence[int]]
"""For each node, those that it reads from."""


class GraphNode(Value):
    name: str
    op: str
    sources: tuple[int, ...] = ()
    """The positions of the nodes that it reads from."""
    outputs: tuple[str, ...] = ()


class CutModel(Value):
    spec: Spec
    """The failed job's, for the smaller model. It lacks the hashes of the new files."""
    graph: tuple[GraphNode, ...] = ()
    """Only for the whole model. Constants are not nodes here."""
    original_names: dict[str, str] = {}
    """Of the nodes, tensors and operators that were renamed."""
    made_up: tuple[str, ...] = ()
    """The cut edges that have generated values, since ONNX Runtime cannot compute theirs."""
    own_precision: str = "fp32"
    """That of the smaller model. Its spec has the original's, so as to keep the tolerance."""


def leading_to(sources: Sources, ends: Iterable[int]) -> list[int]:
    """These nodes and all before them. Each comes as late as it can, so a branch stays together."""
    order: list[int] = []
    seen = set[int]()
    pending = [(end, False) for end in reversed(list(ends))]
    while pending:
        node, ready = pending.pop()
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((source, False) for source in reversed(sources[node]))]
    return order
