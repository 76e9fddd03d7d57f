"""Which layers account for a change, matched across renames and fusions."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True, eq=False)
class _Layer:
    """One layer in one round. Every round is its own build."""

    side: int
    round: int
    name: str
    sources: frozenset[str]
    ms: float


def explained(comparison: Comparison, baseline: Evidence, candidate: Evidence) -> Comparison:
    """Adds the layers that account for the change, where both sides timed their layers."""
    sides = [[benchmark for _, benchmark in side.counted] for side in (baseline, candidate)]
    # Not `kernels`: they lack the memsets and waits that a layer causes.
    ours, theirs = ([benchmark.layers for benchmark in side] for side in sides)
    before_ms, after_ms = comparison.baseline.ms, comparison.candidate.ms
    if comparison.change is None or not (any(ours) and any(theirs) and before_ms and after_ms):
        return comparison
    change_ms = after_ms - before_ms
    groups = attribute(ours, theirs, change_ms)
    rest = {"copies": _copies_ms(sides[1]) - _copies_ms(sides[0])}
    in_layers = math.fsum(group.candidate_ms - group.baseline_ms for group in groups)
    rest["unexplained"] = change_ms - rest["copies"] - in_layers
    remainders = tuple(
        Remainder(label=label, change_ms=ms, share=_share(ms, change_ms))
        for label, ms in rest.items()
        if ms
    )
    layers = tuple(groups[:_MOST_LAYERS])
    causes = {"layers": layers, "remainders": remainders, "layer_method": "separate_pass"}
    return comparison.model_copy(update=causes)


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
    layers = [
        _Layer(side, number, layer.name, frozenset(filter(None, layer.sources)), layer.ms)
        for side, rounds in enumerate(sides)
        for number, timed in enumerate(rounds)
        for layer in timed
    ]

    def on_side(side: int, group: Sequence[_Layer]) -> tuple[tuple[str, ...], float]:
        own = [layer for layer in group if layer.side == side]
        return _names(own), math.fsum(layer.ms for layer in own) / len(sides[side])

    def change_of(group: Sequence[_Layer]) -> LayerChange:
        (before, before_ms), (after, after_ms) = on_side(0, group), on_side(1, group)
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

    changes = map(change_of, _merge_repeats(_match(layers)))
    return sorted(changes, key=lambda c: (-abs(c.candidate_ms - c.baseline_ms), c.label))


def _brief(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)


def _match(layers: Sequence[_Layer]) -> list[list[_Layer]]:
    """Connects layers by source node, and by name only where sources find no counterpart.

    Kernel names recur all through a network, so using them always would join unrelated work.
    """
    nodes = {(layer.side, node) for layer in layers for node in layer.sources}
    holders = defaultdict(list)
    for layer in layers:
        matched = any((1 - layer.side, node) in nodes for node in layer.sources)
        for key in layer.sources if matched else layer.sources | parts(layer.name):
            holders[key].append(layer)
    groups = {layer: [layer] for layer in layers}
    for first, *others in holders.values():
        for other in others:
            if groups[first] is not groups[other]:
                smaller, larger = sorted((groups[first], groups[other]), key=len)
                larger += smaller
                groups |= dict.fromkeys(smaller, larger)
    return [group for layer, group in groups.items() if layer is group[0]]


def _merge_repeats(groups: Iterable[list[_Layer]]) -> list[list[_Layer]]:
    """Joins groups made of the same kinds of layer, as in each block of a transformer."""
    merged: dict[Hashable, list[_Layer]] = defaultdict(list)
    for group in groups:
        merged[frozenset((layer.side, kind(layer.name)) for layer in group)] += group
    return list(merged.values())


def _names(layers: Iterable[_Layer]) -> tuple[str, ...]:
    """One side's layers in its commonest build, so that rounds do not inflate counts."""
    by_round = defaultdict(list)
    for layer in layers:
        by_round[layer.round].append(layer.name)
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
