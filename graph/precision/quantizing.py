"""The `quantize` pass: products with a weight compute in INT8 or FP8, and the rest in FP16."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.operators import PRODUCTS
from trtq.graph.origins import origins_by_reason, origins_of
from trtq.graph.precision.calibration import Calibration, calibrate
from trtq.graph.precision.flow import Flow
from trtq.graph.precision.formats import FORMATS, FP16, FP32, INT8, NumberFormat
from trtq.graph.precision.fp32_nodes import split_nodes
from trtq.graph.precision.narrowing import Narrowing
from trtq.graph.precision.pairs import Pairs
from trtq.graph.precision.ranges import constants_out_of_range, largest_finite
from trtq.graph.precision.targets import Companion, Quantizable, choose_companions, choose_targets
from trtq.shared.model.conversion import QUANTIZED, Kept, OutOfRange, Unquantized

_HEADROOM = 2
"""Other inputs may give larger values than the calibration data did."""
_SMALLEST_FULL_FP16 = float(np.finfo(np.float16).smallest_normal)


@dataclass(frozen=True)
class EightBits:
    """What is to be quantized, and by which scales."""

    to: NumberFormat
    targets: dict[ir.Node, Quantizable]
    companions: list[Companion]
    skipped: dict[ir.Node, Unquantized]
    requested: dict[ir.Node, Kept]
    calibration: Calibration
    out_of_range: OutOfRange


def quantize(draft: ModelDraft) -> list[ir.Node]:
    recipe, calibrator = draft.recipe, draft.recipe.calibrator
    if recipe.precision not in QUANTIZED:
        return []
    flow = Flow(draft)
    chosen = choose_8_bits(draft, flow)
    # A CPU has INT8 kernels and no FP16 ones, so there the rest stays as it is.
    targets, in_fp16, kept = chosen.targets, set[ir.Node](), chosen.requested
    if not recipe.on_cpu:
        # There, an 8-bit product with FP16 scales can give NaN.
        products = {n for n in targets if recipe.has_8_bit_faults and n.op_type in PRODUCTS}
        nodes, kept = split_nodes(flow, FP16, chosen.out_of_range, products)
        Narrowing(draft, flow, FP16).apply(nodes)
        in_fp16.update(nodes)
    pairs = Pairs(Editor(draft.model), chosen.calibration, chosen.to, recipe)
    for node, target in targets.items():
        pairs.add(target, FP16 if node in in_fp16 else FP32)
    for companion in chosen.companions:
        pairs.add_companion(companion, FP16 if companion.node in in_fp16 else FP32)
    quantized = dict.fromkeys([*targets, *(companion.node for companion in chosen.companions)])
    changed = [node for node in flow.nodes if node in in_fp16 or node in quantized]
    draft.findings |= {
        "rest": "fp32" if recipe.on_cpu else "fp16",
        "converted_nodes": len(changed),
        "kept_fp32": origins_by_reason({n: why for n, why in kept.items() if n not in quantized}),
        "out_of_range": chosen.out_of_range,
        "method": calibrator.method,
        "percentile": calibrator.percentile if calibrator.method == "percentile" else None,
        "batches": chosen.calibration.batches,
        "quantized": origins_of(quantized),
        "not_quantized": origins_by_reason(chosen.skipped),
    }
    return changed


def choose_8_bits(draft: ModelDraft, flow: Flow) -> EightBits:
    to = FORMATS[str(draft.recipe.precision)]
    kept = split_nodes(flow, FP16, OutOfRange())[1]
    candidates, skipped = choose_targets(flow, kept, draft.recipe)
    companions = choose_companions(flow, [each.node for each in candidates], draft.recipe)
    found = calibrate(draft, flow, candidates, (each.activation for each in companions))
    out_of_range = draft.recipe.out_of_range or constants_out_of_range(flow, FP16).model_copy(
        update={
            "calibrated": tuple(dict.fromkeys(_beyond_fp16(found, to))),
            "outliers": tuple(found.crowded),
        }
    )
    targets = {t.node: t for t in candidates if t.weight not in out_of_range.outliers}
    skipped |= {t.node: Unquantized.OUTLIERS for t in candidates if t.node not in targets}
    for companion in companions:
        skipped.pop(companion.node, None)
    requested: dict[ir.Node, Kept] = {
        node: why for node, why in kept.items() if why is Kept.REQUESTED
    }
    return EightBits(to, targets, companions, skipped, requested, found, out_of_range)


def _beyond_fp16(found: Calibration, to: NumberFormat) -> Iterator[str]:
    """The tensors that would overflow, and those whose scale would lose its digits."""
    weights = {name: largest_finite(tensor.numpy()) for name, tensor in found.weights.items()}
    peaks = found.peaks | weights
    yield from (name for name, peak in peaks.items() if peak > FP16.largest / _HEADROOM)
    clips = [*((operand.name, clip) for operand, clip in found.clips.items()), *weights.items()]
    # FP8 is a float itself, so a scale that is somewhat too large costs it nothing.
    smallest = _SMALLEST_FULL_FP16 * (INT8.largest if to is INT8 else to.largest / 16)
    yield from (name for name, clip in clips if 0 < clip < smallest)
