"""Short labels for a chart's rows, which differ wherever the names do."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, zip_longest

from trtq.shared.text import one_line, redact

MOST = 32
_SHORTEST_END = 12
_PART = re.compile(r"^\d+ x |[^/_ ]+[/_ ]*|[/_ ]+")


def in_full(name: str) -> str:
    """A user's text on one line."""
    text = " ".join(one_line(redact(name)).split())
    return re.sub("[\ufffe\uffff]", "\ufffd", text)  # XML cannot hold these two.


def labels(names: Sequence[str]) -> list[str]:
    """`/bert/encoder/layer.0/attention/MatMul` may become `…layer.0/attention/MatMul`."""
    parted = [_PART.findall(in_full(name)) for name in names]
    short = [_shortened(parts, parted) for parts in parted]
    counts, seen = Counter(short), Counter[str]()
    for row, text in enumerate(short):
        if counts[text] > 1:
            seen[text] += 1
            short[row] = f"{_cut(text, MOST - 5)} ({seen[text]})"
    return short


def _shortened(parts: list[str], everyone: Sequence[list[str]]) -> str:
    """Keeps each part at which another name branches off, and then as much of the end as fits."""
    shown = {
        next(index for index, (own, its) in enumerate(zip_longest(parts, other)) if own != its)
        for other in everyone
        if other != parts
    }
    if len(whole := "".join(parts)) <= MOST:
        return whole
    shown.discard(len(parts))
    # A fused kernel's name ends in one long word, of which a piece says more than nothing.
    last = len(parts) - 1
    if (room := MOST - len(_joined([*parts[:last], ""], shown | {last}))) >= _SHORTEST_END:
        parts = [*parts[:last], _cut(parts[last], room)]
    for index in reversed(range(len(parts))):
        if shown and len(_joined(parts, shown | {index})) > MOST:
            break
        shown.add(index)
    return _cut(_joined(parts, shown), MOST)


def _joined(parts: list[str], shown: set[int]) -> str:
    runs = groupby(enumerate(parts), lambda part: part[0] in shown)
    return "".join("".join(part for _, part in run) if keep else "…" for keep, run in runs)


def _cut(text: str, most: int) -> str:
    head = (most - 1) // 2
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"
