"""Short labels for a chart's rows, which differ wherever the names do."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from trtq.shared.text import one_line, redact

MOST = 32
_PART = re.compile(r"^\d+ x |[^/_ ]+[/_ ]*|[/_ ]+")


def in_full(name: str) -> str:
    """A user's text on one line."""
    text = " ".join(one_line(redact(name)).split())
    return re.sub("[\ufffe\uffff]", "\ufffd", text)  # XML cannot hold these two.


def labels(names: Sequence[str]) -> list[str]:
    """`/bert/encoder/layer.0/attention/MatMul` may become `…layer.0/attention/MatMul`."""
    parted = [_PART.findall(in_full(name)) for name in names]
    names_with = Counter(part for parts in parted for part in set(parts))
    short = [_shortened(parts, names_with) for parts in parted]
    counts, seen = Counter(short), Counter[str]()
    for row, text in enumerate(short):
        if counts[text] > 1:
            seen[text] += 1
            short[row] = f"{_cut(text, MOST - 5)} ({seen[text]})"
    return short


def _shortened(parts: list[str], names_with: Counter[str]) -> str:
    """Leaves out the parts that the most names have, until the rest fits. The last always stays."""
    shown = set(range(len(parts)))
    for index in sorted(range(len(parts) - 1), key=lambda index: -names_with[parts[index]]):
        if len(_joined(parts, shown)) > MOST:
            shown.remove(index)
    return _cut(_joined(parts, shown), MOST)


def _joined(parts: list[str], shown: set[int]) -> str:
    runs = groupby(enumerate(parts), lambda part: part[0] in shown)
    return "".join("".join(part for _, part in run) if keep else "…" for keep, run in runs)


def _cut(text: str, most: int) -> str:
    head = (most - 1) // 2
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"
