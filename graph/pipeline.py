"""The passes in their order, and what runs them."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from trtq.graph import checks, files
from trtq.graph.draft import ModelDraft, Pass, Recipe
from trtq.graph.editing import separate_names
from trtq.graph.errors import ONNX_ERRORS, InvalidOriginal, NothingToLower
from trtq.graph.inference import forget_types
from trtq.graph.inlining import inline
from trtq.graph.lowering.contrib_operators import contrib_operators, unpacked_weights
from trtq.graph.lowering.decided_branches import decided_branches
from trtq.graph.lowering.mixed_norms import mixed_norms
from trtq.graph.lowering.quantized_types import int32_biases, uint8_pairs
from trtq.graph.lowering.sequences import sequences
from trtq.graph.lowering.size_casts import size_casts
from trtq.graph.lowering.squeeze_axes import squeeze_axes
from trtq.graph.lowering.standard_attention import standard_attention
from trtq.graph.lowering.unread_outputs import unread_outputs
from trtq.graph.nodes import is_standard, opset_of
from trtq.graph.origins import Origins, erase_origins, origins_by_reason, origins_of
from trtq.graph.precision.borders import convert_io
from trtq.graph.precision.narrowing import narrow
from trtq.graph.precision.opsets import raise_opset
from trtq.graph.precision.quantizing import quantize
from trtq.graph.precision.widening import widen
from trtq.graph.protos import to_proto
from trtq.graph.rewrites.attention import attention
from trtq.graph.rewrites.attention_operator import attention_operator
from trtq.graph.rewrites.folding import fold
from trtq.graph.rewrites.patch_matmul import patch_matmul
from trtq.graph.rewrites.select_early import select_early
from trtq.graph.rewrites.space_to_depth import space_to_depth
from trtq.graph.rewrites.tanh_gelu import tanh_gelu
from trtq.graph.tidying import tidy, unify_constants, untidy
from trtq.shared import VERSION
from trtq.shared.model.conversion import REVISION, Conversion
from trtq.shared.model.lowerings import LOWERINGS
from trtq.shared.model.rewrites import REWRITES
from trtq.shared.values import Json

PASSES: list[Pass] = [
    inline,
    unread_outputs,
    unpacked_weights,
    contrib_operators,
    sequences,
    decided_branches,
    squeeze_axes,
    size_casts,
    standard_attention,
    mixed_norms,
    int32_biases,
    uint8_pairs,
    fold,
    attention,
    attention_operator,
    space_to_depth,
    patch_matmul,
    select_early,
    tanh_gelu,
    widen,
    raise_opset,
    narrow,
    quantize,
    convert_io,
]
"""The snapshot knows each by its name. Those of `LOWERINGS` and `REWRITES` run only on request."""
_OPTIONAL = LOWERINGS.keys() | REWRITES.keys()


def run_passes(source: Path, target: Path, recipe: Recipe) -> Conversion:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = ModelDraft(files.load(source), recipe, target.parent)
    tidy(draft.model)
    original = to_proto(draft.model)
    try:
        changes = apply(PASSES, draft)
        unchecked = checks.check(original, to_proto(draft.model), recipe)
    except (*ONNX_ERRORS, LookupError) as error:
        if complaint := checks.complaint_about(original):
            raise InvalidOriginal(complaint) from error
        raise
    draft.findings["not_lowered"] = origins_by_reason(draft.not_lowered)
    untidy(draft.model)
    erase_origins(draft.model)
    draft.model.producer_name, draft.model.producer_version = "trtq", VERSION
    files.save(draft.model, target)
    made_by = {"revision": REVISION, "library": "onnx", "version": onnx.__version__}
    found: Json = {"to": recipe.precision, "passes": changes, "unchecked": unchecked}
    if draft.raised_from:
        found["opset"] = {"from": draft.raised_from, "to": opset_of(draft.model)}
    return Conversion.model_validate(made_by | found | draft.findings)


def apply(passes: Sequence[Pass], draft: ModelDraft) -> dict[str, tuple[str, ...]]:
    """Returns the user's nodes that each pass changed.

    Every pass finds the nodes sorted and marked with their origins, and each name one tensor.
    """
    origins, changes = Origins(draft.model, draft.recipe.keep_fp32), dict[str, tuple[str, ...]]()
    _settle(draft)
    for run in passes:
        if run is fold and draft.recipe.lower and LOWERINGS.keys().isdisjoint(changes):
            raise NothingToLower(origins_by_reason(draft.not_lowered))
        if changed := _on_request(run, draft) if run.__name__ in _OPTIONAL else run(draft):
            draft.model.graph.sort()
            _settle(draft)
            origins.mark_new_nodes(draft.model)
            changes[run.__name__] = origins_of(changed)
    forget_types(draft.model)
    return changes


def _on_request(run: Pass, draft: ModelDraft) -> Sequence[ir.Node]:
    """Runs a pass if it was asked for, and removes the nodes that it leaves unread."""
    name, recipe = run.__name__, draft.recipe
    if not (recipe.lower if name in LOWERINGS else name in recipe.rewrites):
        return []
    graph = draft.model.graph
    own = len(graph.outputs)
    # An output may still state the batch of its export. Its readers must not go by that.
    stated = {at: (v.type, v.shape) for at, v in enumerate(graph.outputs) if _is_read_on(v)}
    for at in stated:
        graph.outputs[at].type = graph.outputs[at].shape = None
    values = ir.convenience.create_value_mapping(graph)
    graph.outputs.extend(values[name] for name in draft.recipe.named_tensors if name in values)
    changed = run(draft)
    draft.model.graph.sort()
    RemoveUnusedNodesPass()(draft.model)
    while len(draft.model.graph.outputs) > own:
        draft.model.graph.outputs.pop()
    forget_types(draft.model)
    for at, (kind, shape) in stated.items():
        output = draft.model.graph.outputs[at]
        output.type, output.shape = kind, shape
    return changed


def _is_read_on(output: ir.Value) -> bool:
    """Whether nodes read it too, and ONNX can infer what it is."""
    writer = output.producer()
    return bool(writer and is_standard(writer) and output.uses())


def _settle(draft: ModelDraft) -> None:
    unify_constants(draft.model)
    separate_names(draft.model)
