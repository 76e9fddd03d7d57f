"""Puts an explanation together, from a model's costs and from what was measured."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from trtq.service.explaining.findings import Examined, findings
from trtq.service.explaining.layers import (
    timed_layers,
    untimed_layers,
    with_limit,
    without_overhead,
)
from trtq.shared.model.explanations import Explanation, Layer, LayerGroup, Peaks, WorkKind
from trtq.shared.model.measurements import Benchmark
from trtq.shared.text import quoted
from trtq.shared.values import Json


def of_model(shapes: Mapping[str, tuple[int, ...]], examined: Examined) -> Explanation:
    layers = untimed_layers(list(examined.nodes.values()))
    return _explanation(examined, layers, shapes=shapes)


def of_benchmark(
    measured: Benchmark, described: Mapping[str, Json], examined: Examined, peaks: Peaks
) -> Explanation:
    compute_ms, nodes = measured.compute.median, examined.nodes
    layers = [
        with_limit(layer, any(nodes[name].multiplies for name in layer.nodes), peaks)
        for layer in timed_layers(list(nodes.values()), measured.layers, described)
    ]
    layers = without_overhead(layers, compute_ms)
    copies_ms = measured.median_ms - compute_ms if measured.h2d else 0
    in_layers = {name for layer in layers for name in layer.nodes}
    notes = []
    if lost := [name for name, node in nodes.items() if node.multiplies and name not in in_layers]:
        notes.append(f"No layer names {quoted(lost, 3)}, so only the whole model has their FLOPs.")
    has_limits = all(layer.limit_ms for layer in layers if layer.flops and layer.ms) and not lost
    attending = (layer for layer in layers if layer.work is WorkKind.ATTENTION)
    before = {layers[at].name for layer in attending for at in layer.after}
    found = _explanation(
        replace(examined, before_attention=before, compute_ms=compute_ms, copies_ms=copies_ms),
        layers,
        shapes=measured.shapes,
        ms=measured.median_ms,
        copies_ms=copies_ms,
        unaccounted_ms=round(max(compute_ms - sum(layer.ms or 0 for layer in layers), 0), 9),
        floor_ms=sum(layer.limit_ms or 0 for layer in layers) if has_limits else None,
        peaks=peaks,
        notes=notes,
    )
    if measured.environment.gpu:
        return found
    note = "The findings are about a GPU's kernels, so a run on a CPU has none."
    return found.model_copy(update={"findings": (), "notes": (*notes, note)})


def _explanation(examined: Examined, layers: Sequence[Layer], **known: object) -> Explanation:
    nodes = examined.nodes.values()
    flops = sum(node.flops or 0 for node in nodes)
    whole = examined.compute_ms + examined.copies_ms if examined.compute_ms else flops
    computed = {
        "model": examined.model,
        "flops": flops,
        "uncounted": sorted({node.op for node in nodes if node.flops is None}),
        "layers": layers,
        "groups": [*_groups("work", layers, whole), *_groups("block", layers, whole)],
        "findings": findings(examined, layers),
    }
    return Explanation.model_validate(known | computed)


def _groups(
    by: Literal["work", "block"], layers: Sequence[Layer], whole: float
) -> list[LayerGroup]:
    """The largest first. `whole` is the latency, or for a model that was not run its FLOPs."""
    members = defaultdict(list)
    for layer in layers:
        members[str(getattr(layer, by))].append(layer)
    groups = []
    for name, own in members.items():
        flops = sum(layer.flops or 0 for layer in own)
        ms = None if own[0].ms is None else sum(layer.ms or 0 for layer in own)
        limits = [layer.limit_ms or 0 for layer in own if layer.ms]
        groups.append(
            LayerGroup(
                by=by,
                name=name,
                repeats=len({layer.repeat for layer in own}) if by == "block" else 1,
                layers=len(own),
                flops=flops,
                ms=ms,
                share=(flops if ms is None else ms) / whole if whole else 0,
                limit_ms=sum(limits) if limits and all(limits) else None,
            )
        )
    return sorted(groups, key=lambda group: -group.share)
