"""Finds what costs time in an engine or a graph, and says what to try."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from trtq.shared.model.explanations import Layer, NodeCost, Slowness, WorkKind
from trtq.shared.text import counted
from trtq.shared.units import format_ms

_LEAST_SHARE = 0.01
_SLOW_ATTENTION = "_gemm_mha_v1"
"""On an H200, ViT's attention takes five times as long in this kernel as in `_gemm_mha_v2`."""
_SHORT_MS = 0.003
"""Without the device's peaks, a layer this short counts as bound by its launch."""
_CASTS = {"Cast", "CastLike"}
_QUANTIZING = {"QuantizeLinear", "DequantizeLinear"}


@dataclass(frozen=True)
class Examined:
    model: str
    nodes: Mapping[str, NodeCost]
    rewrites: Mapping[str, str]
    """The rewrite that matches at a node, by the node's name."""
    losers: Mapping[str, str] = field(default_factory=dict)
    """For each rewrite that was measured and gained nothing, the job that shows it."""
    precision: str = "fp32"
    kept_on_request: Sequence[str] = ()
    before_attention: Collection[str] = ()
    """The names of the layers that attention reads from."""
    compute_ms: float | None = None
    copies_ms: float = 0


def findings(examined: Examined, layers: Sequence[Layer]) -> list[Slowness]:
    """The most time at stake first. A layer is in one finding at most."""
    found, left = list(_of_the_whole(examined, layers)), list(layers)
    for rule in _RULES:
        groups, others = defaultdict(list), []
        for layer in left:
            if rule.applies(examined, layer):
                place = layer.block if rule.per_block else None
                groups[rule.rewrite_for(examined, layer), place].append(layer)
            else:
                others.append(layer)
        found += (_finding(examined, rule, group) for group in groups.values())
        left = others
    model = shlex.quote(examined.model)
    found = [f.model_copy(update={"advice": f.advice.replace("MODEL", model)}) for f in found]
    if examined.compute_ms is None:
        return found
    least = _LEAST_SHARE * examined.compute_ms
    return sorted((each for each in found if (each.ms or 0) >= least), key=lambda f: -(f.ms or 0))


def _rewrite_for(examined: Examined, layer: Layer) -> str | None:
    return next(
        (examined.rewrites[name] for name in layer.nodes if name in examined.rewrites), None
    )


@dataclass(frozen=True)
class _Rule:
    kind: str
    applies: Callable[[Examined, Layer], bool]
    text: str
    advice: str
    """For where no rewrite is to be advised."""
    rewrites: tuple[str, ...] = ()
    needless: bool = False
    """All of the layer's time is at stake, and not only that above its limit."""
    per_block: bool = False
    """Each block has a finding of its own."""

    def rewrite_for(self, examined: Examined, layer: Layer) -> str | None:
        """The one of this rule's rewrites that matches in the layer."""
        return name if (name := _rewrite_for(examined, layer)) in self.rewrites else None


def _is_misaligned(examined: Examined, layer: Layer) -> bool:
    return any(examined.nodes[name].misaligned for name in layer.nodes)


def _is_slow_attention(examined: Examined, layer: Layer) -> bool:
    if layer.ms is None:
        return _rewrite_for(examined, layer) == "attention"
    products = sum(examined.nodes[name].multiplies for name in layer.nodes)
    is_fused = products >= 2 or "Attention" in layer.ops
    return layer.work is WorkKind.ATTENTION and (layer.kernel == _SLOW_ATTENTION or not is_fused)


def _is_fp32_island(examined: Examined, layer: Layer) -> bool:
    if examined.precision == "fp32" or layer.ms is None:
        return False
    is_wide = layer.precision == "fp32" or (bool(layer.ops) and _CASTS.issuperset(layer.ops))
    return is_wide or any(name in examined.kept_on_request for name in layer.nodes)


def _is_lone_quantization(examined: Examined, layer: Layer) -> bool:
    quantizes = not _QUANTIZING.isdisjoint(layer.ops)
    return quantizes and _only_moves(layer)


def _only_moves(layer: Layer) -> bool:
    """Without times, such a node is no finding: most are fused away."""
    return layer.work is WorkKind.MOVING and layer.ms is not None


_RULES = (
    _Rule(
        "fp32_island",
        _is_fp32_island,
        "FP32 and casts in a narrow engine",
        "trtq repair finds the fewest nodes that need FP32; leave the others out of --keep-fp32",
    ),
    _Rule(
        "misaligned_convolution",
        _is_misaligned,
        "Convolution over channels that do not fill the tensor cores",
        "export the model with those channels padded to a multiple of 8",
        rewrites=("space_to_depth", "patch_matmul"),
    ),
    _Rule(
        "slow_attention",
        _is_slow_attention,
        "Attention that did not fuse, or got the slow kernel",
        "trtq optimize MODEL tries other forms of it, and 16 bits",
        rewrites=("attention",),
    ),
    _Rule(
        "slow_gelu",
        lambda examined, layer: _rewrite_for(examined, layer) == "tanh_gelu",
        "GELU by the error function, for which a GPU has no instruction",
        "export the model with a cheaper activation",
        rewrites=("tanh_gelu",),
    ),
    _Rule(
        "unfused_quantization",
        _is_lone_quantization,
        "Q/DQ that did not fuse with the layer before it",
        "trtq optimize MODEL --calibration-data DIR --require … shows whether 8 bits pay",
        needless=True,
    ),
    _Rule(
        "attention_copies",
        lambda examined, layer: _only_moves(layer) and layer.name in examined.before_attention,
        "Copies that lay out attention's inputs",
        "another TensorRT, with trtq compare; no known form of the graph avoids them",
        needless=True,
    ),
    _Rule(
        "moving_data",
        lambda _, layer: _only_moves(layer),
        "Copies and transposes",
        "export the model without any of these that it does not need",
        needless=True,
        per_block=True,
    ),
)


def _finding(examined: Examined, rule: _Rule, layers: Sequence[Layer]) -> Slowness:
    advice = rule.advice
    if rewrite := rule.rewrite_for(examined, layers[0]):
        advice = f"trtq optimize MODEL, or with no search --rewrite {rewrite}"
        if job := examined.losers.get(rewrite):
            advice = f"{rule.advice}; --rewrite {rewrite} gained nothing in job {job[:8]}"
    spare = [
        max(layer.ms - (0 if rule.needless else layer.limit_ms or 0), 0)
        for layer in layers
        if layer.ms is not None
    ]
    blocks = {layer.block for layer in layers}
    where = f" in {blocks.pop()}" if len(blocks) == 1 and layers[0].block else ""
    return Slowness(
        kind=rule.kind,
        text=f"{rule.text}: {counted(len(layers), 'layer' if spare else 'node')}{where}.",
        nodes=[name for layer in layers for name in _most_telling_first(examined, layer)],
        ms=sum(spare) if spare else None,
        advice=advice,
    )


def _most_telling_first(examined: Examined, layer: Layer) -> list[str]:
    nodes, matched = examined.nodes, examined.rewrites
    return sorted(layer.nodes, key=lambda n: (n not in matched, nodes[n].work is not layer.work))


def _of_the_whole(examined: Examined, layers: Sequence[Layer]) -> Iterator[Slowness]:
    if not examined.compute_ms:
        return
    short = [
        layer.ms
        for layer in layers
        if layer.ms and (layer.bound == "launch" if layer.bound else layer.ms < _SHORT_MS)
    ]
    if sum(short) > examined.compute_ms / 3:
        yield Slowness(
            kind="small_batch",
            text=f"The batch does not fill the GPU: {counted(len(short), 'layer')} have next to no work.",
            ms=sum(short),
            advice="trtq sweep MODEL --max-latency … finds the largest batch that you can afford",
        )
    if examined.copies_ms > examined.compute_ms:
        yield Slowness(
            kind="host_copies",
            text=f"Copies from and to the host outweigh the {format_ms(examined.compute_ms)} ms of compute.",
            ms=examined.copies_ms,
            advice="keep the data on the GPU, or export with smaller inputs and outputs; "
            "--streams 2 overlaps the copies",
        )
