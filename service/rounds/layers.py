"""Which layers account for a change, matched across renames and fusions."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.result import Comparison, LayerChange, Remainder
from trtq.shared.model.measurements import Benchmark, LayerTime

_MOST_LAYERS = 10
_MOST_SOURCES = 8
_MOST_NAMES = 3
# A position in the compiled graph or a kernel's hash: both change from build to build.
_BUILD_SUFFIX = re.compile(r"(?:_myl\d+(?:_\d+)*|_0x[0-9a-fA-F]+)+(?=$| \+ )")
_FUSION = re.compile(r"\+|\|\|")
# Brackets and commas separate names only here: `(Unnamed Layer* 3) [Shuffle]` is one name.
_POINTWISE_FUSION = re.compile(r"\+|\|\||\bPWN\(|,|\)(?! \[)")
_BLOCK_INDEX = re.compile(r"(?<=\.)\d+(?=[/.])")


class _Identity(NamedTuple):
    side: int
    name: str
    sources: tuple[str, ...]


_Times = dict[_Identity, list[tuple[int, float]]]
"""For each layer, the round and the time of each appearance. Every round is its own build."""


def explained(comparison: Comparison, baseline: Evidence, candidate: Evidence) -> Comparison:
    """Adds the layers that account for the change, where both sides timed their layers."""
    sides = [[benchmark for _, benchmark in side.counted] for side in (baseline, candidate)]
    # The two passes inflate times differently, so both sides' times must come from the same one.
    traced = all(any(benchmark.kernels for benchmark in side) for side in sides)
    ours, theirs = ([b.kernels if traced else b.layers for b in side] for side in sides)
    before_ms, after_ms = comparison.baseline.ms, comparison.candidate.ms
    if comparison.change is None or not (any(ours) and any(theirs) and before_ms and after_ms):
        return comparison
    change_ms = after_ms - before_ms
    groups = attribute(ours, theirs, change_ms)
    rest = {"copies": _copies_ms(sides[1]) - _copies_ms(sides[0])}
    in_layers = math.fsum(group.candidate_ms - group.baseline_ms for group in groups)
    rest["between kernels" if traced else "unexplained"] = change_ms - rest["copies"] - in_layers
    remainders = tuple(
        Remainder(label=label, change_ms=ms, share=_share(ms, change_ms))
        for label, ms in rest.items()
        if ms
    )
    layers, method = tuple(groups[:_MOST_LAYERS]), "kernels" if traced else "separate_pass"
    return comparison.model_copy(
        update={"layers": layers, "remainders": remainders, "layer_method": method}
    )


def _share(ms: float, change_ms: float) -> float:
    return ms / change_ms if abs(change_ms) > 1e-9 else 0.0


def _copies_ms(rounds: Sequence[Benchmark]) -> float:
    return math.fsum(b.median_ms - b.compute.median for b in rounds if b.h2d) / len(rounds)


def attribute(
    baseline: Sequence[Sequence[LayerTime]],
    candidate: Sequence[Sequence[LayerTime]],
    change_ms: float,
) -> list[LayerChange]:
    """Groups the layers of each side's rounds, the largest change in either direction first.

    Every layer is in exactly one group, so the groups add up to each side's total. Their times are
    means over the rounds, and their shares are of `change_ms`.
    """
    sides = [[layers for layers in rounds if layers] for rounds in (baseline, candidate)]
    times: _Times = defaultdict(list)
    for side, rounds in enumerate(sides):
        for number, layers in enumerate(rounds):
            for layer in layers:
                identity = _Identity(side, layer.name, tuple(filter(None, layer.sources)))
                times[identity].append((number, layer.ms))

    def mean_ms(layers: Iterable[_Identity], side: int) -> float:
        spent = (ms for layer in layers if layer.side == side for _, ms in times[layer])
        return math.fsum(spent) / len(sides[side])

    def change_of(group: Sequence[_Identity]) -> LayerChange:
        before, after = _names(group, 0, times), _names(group, 1, times)
        before_ms, after_ms = mean_ms(group, 0), mean_ms(group, 1)
        sources = sorted({node for layer in group for node in layer.sources})
        return LayerChange(
            label=" -> ".join(dict.fromkeys(_brief(names) for names in (before, after) if names)),
            baseline_layers=before,
            candidate_layers=after,
            baseline_ms=before_ms,
            candidate_ms=after_ms,
            share=_share(after_ms - before_ms, change_ms),
            sources=sources[:_MOST_SOURCES],
        )

    changes = map(change_of, _merge_repeats(_match(list(times))))
    return sorted(
        changes, key=lambda each: (-abs(each.candidate_ms - each.baseline_ms), each.label)
    )


def _brief(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)


def _match(layers: Sequence[_Identity]) -> list[list[_Identity]]:
    """Connects layers by source node, and by name only where sources find no counterpart.

    Kernel names recur all through a network, so using them always would join unrelated work.
    """
    nodes = [
        {node for layer in layers if layer.side == side for node in layer.sources}
        for side in (0, 1)
    ]
    strays = {layer for layer in layers if nodes[1 - layer.side].isdisjoint(layer.sources)}
    holders = defaultdict(list)
    for layer in layers:
        for key in {*layer.sources, *(parts(layer.name) if layer in strays else ())}:
            holders[key].append(layer)
    groups = {layer: [layer] for layer in layers}
    for first, *others in holders.values():
        for other in others:
            if groups[first] is not groups[other]:
                smaller, larger = sorted((groups[first], groups[other]), key=len)
                larger += smaller
                groups |= dict.fromkeys(smaller, larger)
    return [group for layer, group in groups.items() if layer == group[0]]


def _merge_repeats(groups: Iterable[list[_Identity]]) -> list[list[_Identity]]:
    """Joins groups made of the same kinds of layer, as in each block of a transformer."""
    merged: dict[Hashable, list[_Identity]] = defaultdict(list)
    for group in groups:
        merged[frozenset((layer.side, kind(layer.name)) for layer in group)] += group
    return list(merged.values())


def _names(group: Iterable[_Identity], side: int, times: _Times) -> tuple[str, ...]:
    """The group's layers in the side's commonest build, so that rounds do not inflate counts."""
    by_round = defaultdict(list)
    for layer in group:
        if layer.side == side:
            for number, _ in times[layer]:
                by_round[number].append(layer.name)
    builds = Counter(counted(by_round[number]) for number in sorted(by_round))
    return builds.most_common(1)[0][0] if builds else ()


def stem(name: str) -> str:
    """The name without what changes between builds: `_gemm_mha_v2` for `_gemm_mha_v2_myl2_9`."""
    return _BUILD_SUFFIX.sub("", name) or name


def parts(name: str) -> set[str]:
    """The names that were fused into this one: `conv1` and `relu1` for `conv1 + relu1`."""
    whole = stem(name)
    pieces = (_POINTWISE_FUSION if "PWN(" in whole else _FUSION).split(whole)
    return {stem(piece.strip()) for piece in pieces if piece.strip()} or {whole}


def kind(name: str) -> str:
    """What the same layer of every repeated block shares: `/encoder/layer.*/MatMul`."""
    return _BLOCK_INDEX.sub("*", stem(name))


def counted(names: Iterable[str]) -> tuple[str, ...]:
    """One entry a kind, such as `6 x _gemm_mha_v2`, the commonest first."""
    names = sorted(names)
    example = {kind(name): stem(name) for name in names}
    counts = Counter(map(kind, names))
    return tuple(
        f"{count} x {each}" if count > 1 else example[each] for each, count in counts.most_common()
    )
