"""The passes in their order, and what runs them."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from trtq.graph import checks, files
from trtq.graph.draft import ModelDraft, Pass, Recipe
from trtq.graph.editing import separate_names
from trtq.graph.errors import ONNX_ERRORS, InvalidOriginal
from trtq.graph.inference import forget_types
from trtq.graph.inlining import inline
from trtq.graph.origins import Origins, erase_origins, origins_of
from trtq.graph.precision.narrowing import narrow
from trtq.graph.precision.opsets import raise_opset
from trtq.graph.precision.quantizing import quantize
from trtq.graph.protos import to_proto
from trtq.graph.tidying import tidy, unify_constants, untidy
from trtq.shared.model.conversion import REVISION, Conversion

PASSES: list[Pass] = [
    inline,
    raise_opset,
    narrow,
    quantize,
]
"""The snapshot knows each by its function's name. Those from `raise_opset` on change precision."""


def run_passes(source: Path, target: Path, recipe: Recipe) -> Conversion:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = ModelDraft(files.load(source), recipe, target.parent)
    tidy(draft.model)
    original = to_proto(draft.model)
    try:
        changes = apply(PASSES, draft)
        unchecked = checks.check(original, to_proto(draft.model), recipe.shapes)
    except (*ONNX_ERRORS, LookupError) as error:
        if complaint := checks.complaint_about(original):
            raise InvalidOriginal(complaint) from error
        raise
    untidy(draft.model)
    erase_origins(draft.model)
    files.save(draft.model, target)
    made_by = {"revision": REVISION, "library": "onnx", "version": onnx.__version__}
    found = {"to": recipe.precision, "passes": changes, "unchecked": unchecked}
    return Conversion.model_validate(made_by | found | draft.findings)


def apply(passes: Sequence[Pass], draft: ModelDraft) -> dict[str, tuple[str, ...]]:
    """Returns the user's nodes that each pass changed.

    Every pass finds the nodes sorted and marked with their origins, and each name one tensor.
    """
    origins, changes = Origins(draft.model, draft.recipe.keep_fp32), {}
    _settle(draft)
    for run in passes:
        if changed := run(draft):
            draft.model.graph.sort()
            _settle(draft)
            origins.mark_new_nodes(draft.model)
            changes[run.__name__] = origins_of(changed)
    forget_types(draft.model)
    return changes


def _settle(draft: ModelDraft) -> None:
    unify_constants(draft.model)
    separate_names(draft.model)
