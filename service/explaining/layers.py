"""Joins an engine's timed layers with the costs of the ONNX nodes behind them."""

import re
from collections.abc import Mapping, Sequence
from math import prod

from trtq.service.rounds.layers import parts, stem
from trtq.shared.formats.layer_information import precision_of
from trtq.shared.model.explanations import Layer, NodeCost, Peaks, WorkKind
from trtq.shared.model.measurements import LayerTime
from trtq.shared.values import Json

_BITS = {"fp32": 32, "fp16": 16, "bf16": 16, "int8": 8, "fp8": 8, "int4": 4}
_ONLY_MOVES = re.compile(r"Reformatting|__myl_(Cast|Conc|Move|Repl|Resh|Slic|Tran)+_")
"""The names of copies that TensorRT adds by itself."""
_RIDING_ALONG = {"Add", "Mul", "Relu"}
"""A copy that also does these is still a copy."""
_NO_KERNEL = "__myelin_CASK_STUB"
"""What TensorRT-RTX reports for a product or a convolution, in place of its kernel's name."""


def without_overhead(layers: Sequence[Layer], whole_ms: float) -> list[Layer]:
    """Timing a layer adds some microseconds to it. This takes the same from each, until they fit.

    It takes no more than brings a layer to its limit, since that much cannot have been overhead.
    """
    spare = [max((layer.ms or 0) - (layer.limit_ms or 0), 0) for layer in layers]
    excess, overhead = sum(layer.ms or 0 for layer in layers) - whole_ms, 0.0
    for done, ms in enumerate(sorted(spare)):
        overhead = max(excess / (len(spare) - done), 0)
        if overhead <= ms:
            break
        excess -= ms
    return [
        layer.model_copy(update={"ms": (layer.ms or 0) - min(overhead, most)})
        for layer, most in zip(layers, spare, strict=True)
    ]


def timed_layers(
    nodes: Sequence[NodeCost], times: Sequence[LayerTime], described: Mapping[str, Json]
) -> list[Layer]:
    """`described` has the engine inspector's account of each layer, by its name."""
    by_name = {node.name: node for node in nodes}
    times = _with_all_sources(nodes, times, described)
    # A layer that only prepares a product's input names that product too. The slower one did it.
    slowest_last = sorted(enumerate(times), key=lambda pair: pair[1].ms)
    owners = {name: at for at, layer in slowest_last for name in layer.sources}
    inputs, layers = _inputs(nodes, owners, len(times)), []
    for at, timed in enumerate(times):
        named = (by_name[name] for name in timed.sources)
        own = [node for node in named if owners[node.name] == at or not node.multiplies]
        counted = [node for node in own if owners[node.name] == at]
        layer = _layer(timed.name, own, counted)
        found = _as_described(layer, own, described.get(timed.name, {}))
        layers.append(layer.model_copy(update=found | {"ms": timed.ms, "after": inputs[at]}))
    return layers


def _with_all_sources(
    nodes: Sequence[NodeCost], times: Sequence[LayerTime], described: Mapping[str, Json]
) -> list[LayerTime]:
    """Gives each layer its nodes, in the graph's order.

    A layer's name may hold nodes that its metadata lacks, and some layers have neither. A product
    that no layer names then goes to the first such layer with a result of its size.
    """
    order = {node.name: at for at, node in enumerate(nodes)}
    sources = [order.keys() & {*layer.sources, *parts(layer.name)} for layer in times]
    named = set[str]().union(*sources)
    lost = [node for node in nodes if node.multiplies and node.shapes and node.name not in named]
    for layer, own in zip(times, sources, strict=True):
        sizes = [
            prod(each["Dimensions"]) for each in described.get(layer.name, {}).get("Outputs", ())
        ]
        fitting = (node for node in lost if not own and prod(node.shapes[0]) in sizes)
        if not _ONLY_MOVES.match(layer.name) and (node := next(fitting, None)):
            own.add(node.name)
            lost.remove(node)
    return [
        layer.model_copy(update={"sources": tuple(sorted(own, key=order.__getitem__))})
        for layer, own in zip(times, sources, strict=True)
    ]


def untimed_layers(nodes: Sequence[NodeCost]) -> list[Layer]:
    """One for each node."""
    inputs = _inputs(nodes, {node.name: at for at, node in enumerate(nodes)}, len(nodes))
    return [
        _layer(node.name, [node], [node]).model_copy(update={"after": after})
        for node, after in zip(nodes, inputs, strict=True)
    ]


def _layer(name: str, nodes: Sequence[NodeCost], counted: Sequence[NodeCost]) -> Layer:
    """`counted` are those of its nodes whose FLOPs no other layer has."""
    if not nodes:
        work = WorkKind.MOVING if _ONLY_MOVES.match(name) else WorkKind.OTHER
        return Layer(name=name, work=work, block="", flops=0 if work is WorkKind.MOVING else None)
    kinds = {node.work for node in nodes}
    if any(n.work is WorkKind.ELEMENTWISE and n.op not in _RIDING_ALONG for n in nodes):
        kinds.discard(WorkKind.MOVING)
    work = next(kind for kind in WorkKind if kind in kinds)
    main = max((n for n in reversed(nodes) if n.work is work), key=lambda node: node.flops or 0)
    written = {name: size for node in nodes for name, size in node.writes.items()}
    read = {name: size for node in nodes for name, size in node.reads.items()}
    crossing = sum((read | written)[name] for name in read.keys() ^ written.keys())
    counts = [node.flops for node in counted]
    number = next((part for part in main.block if part.isdigit()), "")
    return Layer(
        name=name,
        work=work,
        block=".".join(main.block).replace(f".{number}", ".*", bool(number)),
        repeat=number,
        nodes=[node.name for node in nodes],
        ops=[node.op for node in nodes],
        precision=main.precision,
        shapes=nodes[-1].shapes,
        flops=None if None in counts else sum(filter(None, counts)),
        bytes=crossing + sum(node.weight_bytes for node in nodes),
    )


def _as_described(layer: Layer, nodes: Sequence[NodeCost], described: Json) -> Json:
    """The engine knows better than the graph which tensors a fused layer reads and writes."""
    if not (outputs := described.get("Outputs")):
        return {}
    # Of a tensor that it picks from, a layer may read no more than it writes.
    picks = not {"Gather", "Slice"}.isdisjoint(layer.ops)
    tensors = [*(outputs if picks else described.get("Inputs", ())), *outputs]
    kernel = described.get("TacticName")
    bits = sum(
        prod(each["Dimensions"]) * _BITS.get(precision_of(each) or "", 8) for each in tensors
    )
    found: Json = {"kernel": stem(kernel) if kernel and kernel != _NO_KERNEL else None}
    if not any(node.multiplies for node in nodes):
        found["precision"] = precision_of(outputs[0]) or layer.precision
    if all(size >= 0 for each in tensors for size in each["Dimensions"]):
        found["shapes"] = tuple(tuple(each["Dimensions"]) for each in outputs)
        found["bytes"] = bits // 8 + sum(node.weight_bytes for node in nodes)
    return found


def _inputs(
    nodes: Sequence[NodeCost], owners: Mapping[str, int], count: int
) -> list[tuple[int, ...]]:
    """For each layer, those whose results it reads. A node that is in no layer passes them on."""
    sources: dict[str, set[int]] = {}
    found: list[set[int]] = [set() for _ in range(count)]
    for node in nodes:
        before = set[int]().union(*(sources.get(name, ()) for name in node.reads))
        if (owner := owners.get(node.name)) is not None:
            found[owner] |= before - {owner}
        sources |= dict.fromkeys(node.writes, before if owner is None else {owner})
    return [tuple(sorted(each)) for each in found]


def with_limit(layer: Layer, multiplies: bool, peaks: Peaks) -> Layer:
    """Adds the least time that the peaks allow, unless one that it needs is missing."""
    rate = peaks.flops_per_second.get(layer.precision or "")
    if not (peaks.bytes_per_second and peaks.launch_ms and layer.ms) or (multiplies and not rate):
        return layer
    if layer.flops is None:
        return layer
    limits = {
        "compute": 1000 * layer.flops / rate if multiplies and rate else 0,
        "memory": peaks.moving_ms(layer.bytes),
        "launch": min(peaks.launch_ms, layer.ms),  # Layers this short are not timed exactly.
    }
    bound = max(limits, key=limits.__getitem__)
    return layer.model_copy(update={"bound": bound, "limit_ms": limits[bound]})
