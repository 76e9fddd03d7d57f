"""Which nodes of a graph to keep, so that it still fails. Nodes are known by their positions."""

from collections import deque
from collections.abc import Sequence

from trtq.service.decisions.subsets import SubsetSearch, growing
from trtq.shared.model.cut_models import Sources, leading_to


def _nearest_first(sources: Sources, last: int, among: Sequence[int]) -> list[int]:
    """The nodes before `last` by their distance from it, and then the others."""
    allowed, found, pending = set(among), {last: None}, deque([last])
    while pending:
        for source in sources[pending.popleft()]:
            if source in allowed and source not in found:
                found[source] = None
                pending.append(source)
    return list(found | dict.fromkeys(reversed(among)))


def shrink(
    sources: Sources, sets: SubsetSearch[int], end: int | None = None, blamed: int | None = None
) -> None:
    """Leaves the result in `sets.best`, also when it raises OutOfBuilds.

    The whole graph fails. `end` writes the wrong output, and `blamed` is a node that an error names.
    """
    sets.record(frozenset(), False)
    sets.record(frozenset(range(len(sources))), True)
    read = {source for each in sources for source in each}
    # The nodes that nothing reads come first, and then any that only a cycle reads.
    ends = sorted(range(len(sources)), key=lambda node: (node != end, node in read))
    order = leading_to(sources, ends)
    if end is not None and sets.holds(cone := leading_to(sources, [end])):
        order = cone
    if blamed is None:
        # The earliest node at which it fails: what follows may only be passing a wrong value on.
        order = order[: sets.shortest_start(order, 0, len(order))]
    near = _nearest_first(sources, order[-1] if blamed is None else blamed, order)
    # Most faults take very few nodes, so this starts small.
    enough = sets.first_that_holds(near, growing(1, len(near), 2)) or len(near)
    sets.shortest_start(near, enough // 2, enough)
    sets.drop_unneeded([(node,) for node in dict.fromkeys([*near, *range(len(sources))])])
