"""The steps of a conversion, in their order."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import onnx

from trtq.shared.formats.grammar import Shape
from trtq.shared.model.conversion import (
    QUANTIZED,
    REVISION,
    Conversion,
    Kept,
    OutOfRange,
    Unquantized,
)
from trtq.workers.runner.conversion import checks, preparation
from trtq.workers.runner.conversion.calibration import Calibration, Calibrator, calibrate
from trtq.workers.runner.conversion.flow import Flow, Operation
from trtq.workers.runner.conversion.formats import FORMATS, FP16, INT8, NumberFormat
from trtq.workers.runner.conversion.keeping import is_convertible, nodes_to_keep
from trtq.workers.runner.conversion.narrowing import Narrowing, Rounding
from trtq.workers.runner.conversion.operators import PRODUCTS
from trtq.workers.runner.conversion.opsets import needed_opset, opset_for_cpu, raise_opset
from trtq.workers.runner.conversion.protos import opset_of, sort_nodes
from trtq.workers.runner.conversion.quantizing import Quantizing, beyond_fp16
from trtq.workers.runner.conversion.ranges import constants_out_of_range
from trtq.workers.runner.conversion.targets import Targets, choose_targets, without_weights
from trtq.workers.runner.conversion.weights import WeightStore

Why = TypeVar("Why")


@dataclass(frozen=True)
class Recipe:
    precision: str
    keep_fp32: Sequence[str] = ()
    calibrator: Calibrator = field(default_factory=Calibrator)
    on_cpu: bool = False
    inline: bool = True
    """Off where a plugin may stand in for a function."""
    out_of_range: OutOfRange | None = None
    """For a refit: what the engine's own conversion found."""
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """Input shapes at which the outputs' shapes are compared. They do not change the result."""


def convert(source: Path, target: Path, recipe: Recipe) -> Conversion:
    store = WeightStore()
    model = store.load(source)
    preparation.tidy(model)
    unchecked, opset = checks.complaint_about(model), opset_of(model)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        before = checks.signature(model, recipe.shapes)
        flow = prepared(model, recipe)
        if recipe.precision in QUANTIZED:
            details = _to_8_bits(flow, store, recipe, target.parent)
        else:
            details = _to_16_bits(flow, store, recipe)
    except (RuntimeError, ValueError, LookupError, *checks.ONNX_ERRORS) as error:
        if unchecked:
            raise checks.InvalidOriginal(unchecked) from error
        raise
    model, raised = flow.model, opset_of(flow.model)
    sort_nodes(model)
    if not unchecked and (complaint := checks.complaint_about(model)):
        raise checks.ConversionFault(f"the result is not valid ONNX: {complaint}")
    checks.require_same(before, checks.signature(model, recipe.shapes))
    preparation.untidy(model)
    store.save(model, target)
    return Conversion.model_validate(
        {
            "to": recipe.precision,
            "revision": REVISION,
            "library": "onnx",
            "version": onnx.__version__,
            "opset": {"from": opset, "to": raised} if raised != opset else None,
            "unchecked": unchecked,
            **details,
        }
    )


def prepared(model: onnx.ModelProto, recipe: Recipe, least_opset: int = 0) -> Flow:
    preparation.mark_origins(model, recipe.keep_fp32)
    if recipe.inline:
        model = preparation.inline_functions(model)
    preparation.unify_constants(model)
    preparation.separate_names(model)
    needed = needed_opset(model, recipe.precision)
    opset = opset_for_cpu(model, recipe.precision) if recipe.on_cpu else needed
    model = raise_opset(model, max(opset, least_opset))
    preparation.separate_names(model)
    return Flow(model, needed)


def _narrow(
    flow: Flow,
    store: WeightStore,
    to: NumberFormat,
    out_of_range: OutOfRange,
    on_cpu: bool,
    wide: Collection[Operation] = (),
) -> tuple[set[Operation], dict[Operation, Kept]]:
    """Returns the nodes that it narrowed, and those that it kept."""
    kept = nodes_to_keep(flow, store, to, out_of_range, wide)
    nodes = {node for node in flow.nodes if is_convertible(flow, node) and node not in kept}
    (Rounding if on_cpu else Narrowing)(flow, store, to, nodes).apply()
    return nodes, kept


def _to_16_bits(flow: Flow, store: WeightStore, recipe: Recipe) -> dict[str, object]:
    to = FORMATS[recipe.precision]
    out_of_range = recipe.out_of_range or constants_out_of_range(flow, store, to)
    nodes, kept = _narrow(flow, store, to, out_of_range, recipe.on_cpu)
    return {
        "rounded_on_cpu": recipe.on_cpu,
        "converted_nodes": len(nodes),
        "kept_fp32": _names(kept),
        "out_of_range": out_of_range,
    }


@dataclass(frozen=True)
class EightBits:
    """What is to be quantized, and by which scales."""

    targets: Targets
    skipped: dict[Operation, Unquantized]
    kept: dict[Operation, Kept]
    calibration: Calibration
    out_of_range: OutOfRange

    @property
    def quantized(self) -> set[Operation]:
        return {target.node for group in self.targets.values() for target in group}


def choose_8_bits(flow: Flow, store: WeightStore, recipe: Recipe, scratch: Path) -> EightBits:
    to = FORMATS[recipe.precision]
    kept = nodes_to_keep(flow, store, FP16, OutOfRange())
    targets, skipped = choose_targets(flow, kept, smooth=to is INT8)
    found = calibrate(flow, store, targets, recipe.calibrator, scratch)
    out_of_range = recipe.out_of_range or constants_out_of_range(flow, store, FP16).model_copy(
        update={
            "calibrated": tuple(dict.fromkeys(beyond_fp16(found, to))),
            "outliers": tuple(found.crowded),
        }
    )
    targets, crowded = without_weights(targets, out_of_range.outliers)
    return EightBits(targets, skipped | crowded, kept, found, out_of_range)


def _to_8_bits(flow: Flow, store: WeightStore, recipe: Recipe, scratch: Path) -> dict[str, object]:
    to, calibrator = FORMATS[recipe.precision], recipe.calibrator
    chosen = choose_8_bits(flow, store, recipe, scratch)
    kept, quantized = chosen.kept, chosen.quantized
    found, out_of_range = chosen.calibration, chosen.out_of_range
    if recipe.on_cpu:
        # A CPU has INT8 kernels and no FP16 ones, so there the rest stays as it is.
        in_fp16, kept = set[Operation](), {n: w for n, w in kept.items() if w is Kept.REQUESTED}
    else:
        # With FP16 scales, TensorRT-RTX 1.4 gives NaN for products that it gets right with FP32 ones.
        products = {node for node in quantized if node.op in PRODUCTS}
        in_fp16, kept = _narrow(flow, store, FP16, out_of_range, on_cpu=False, wide=products)
    Quantizing(flow, store, found, to, recipe.on_cpu).apply(chosen.targets, in_fp16)
    return {
        "rest": "fp32" if recipe.on_cpu else "fp16",
        "converted_nodes": len(in_fp16 | quantized),
        "kept_fp32": _names({node: why for node, why in kept.items() if node not in quantized}),
        "out_of_range": out_of_range,
        "method": calibrator.method,
        "percentile": calibrator.percentile if calibrator.method == "percentile" else None,
        "batches": found.batches,
        "quantized": tuple(dict.fromkeys(n.origin.name for n in flow.nodes if n in quantized)),
        "not_quantized": _names(chosen.skipped),
    }


def _names(reasons: Mapping[Operation, Why]) -> dict[Why, tuple[str, ...]]:
    groups: dict[Why, dict[str, None]] = defaultdict(dict)
    for node, why in reasons.items():
        groups[why][node.origin.name] = None
    return {why: tuple(names) for why, names in groups.items()}
