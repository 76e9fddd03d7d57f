"""Adds the user's own batches to a draft. They have a say in the shapes to build and to time."""

from collections.abc import Mapping, Sequence
from functools import partial

from trtq.service.planning.datasets import DataSet
from trtq.service.planning.draft import Shaping, SpecDraft
from trtq.shared.datasets.rows import Fit, count_rows, resized, row_inputs
from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import Array, all_shapes, as_batch, shapes_of, write_arrays
from trtq.shared.formats.batches import write_pack
from trtq.shared.formats.grammar import Shape, format_shape, format_shapes
from trtq.shared.model.profiles import Bounds, ShapePlan, shape_for
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import BATCHES_FILE, INPUTS_FILE, LABELS_FILE
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import Options
from trtq.storage.artifacts import Artifacts


def add_batches(
    draft: SpecDraft, data: DataSet, shaping: Shaping | None, artifacts: Artifacts, runs: bool
) -> None:
    asked, timed, more = draft.options, data.first.arrays, data.several
    draft.notes, draft.originals = tuple(data.notes), data.originals
    if asked.precision == "fp16":
        draft.notes += tuple(
            f"In '{batch}', '{name}' has finite values that a cast to fp16 makes infinite."
            for name, batch in data.beyond_fp16.items()
        )
    if shaping:
        # Every row counts once the inputs are a data set, or something is computed over them.
        whole = more or data.folder or bool(asked.labels or asked.require or asked.metric)
        timed = _fit_first_batch(draft, data, shaping, whole or shaping.resize)
        if more := more or (whole and timed is not data.first.arrays):
            _fit_all_batches(draft, data, asked, shaping)
    draft.files[INPUTS_FILE] = artifacts.put_written(partial(write_arrays, arrays=timed))
    draft.renamed["inputs"] = INPUTS_FILE
    if more and runs:
        data.pack = data.pack or artifacts.put_written(partial(write_pack, batches=[data.first]))
        draft.files[BATCHES_FILE] = data.pack
    if data.labels:
        draft.files[LABELS_FILE], draft.renamed["labels"] = data.labels, LABELS_FILE


def _fit_first_batch(
    draft: SpecDraft, data: DataSet, shaping: Shaping, resize: bool
) -> Mapping[str, Array]:
    """Returns the batch to time. With `resize`, it has the batch size that other options fix."""
    options = draft.options
    inputs, (name, timed) = shaping.inputs, data.first
    own = all_shapes(timed, inputs)
    carriers, rows = row_inputs(inputs, own), count_rows(inputs, own)
    wanted = _wanted_rows(carriers, rows, options, shaping.built) if resize and rows else rows
    if wanted != rows:
        timed = resized(timed, [tensor.name for tensor in carriers], wanted)
        how = "cut" if wanted < rows else "repeated"
        draft.notes += (
            f"To time a batch of {wanted}, the rows of '{name}' ({rows:,}) were {how}.",
        )
    shapes = shapes_of(as_batch(timed, inputs, name), inputs)
    for each, shape in shapes.items():
        if options.shapes.get(each, shape) != shape:
            raise BadInput(
                f"--inputs holds '{each}' as {format_shape(own[each])}, and --shapes asks for "
                f"{format_shape(options.shapes[each])}.",
                "leave out --shapes",
            )
    draft.options = options.replace(shapes=options.shapes | shapes)
    draft.plan = shaping.plan(draft.options)
    return timed


def _wanted_rows(
    carriers: Sequence[Tensor], rows: int, options: Options, built: ShapePlan | None
) -> int:
    """The batch's own rows where those are allowed, and else the size that the engine is for."""
    for tensor in carriers:
        if isinstance(tensor.shape[0], int):
            return tensor.shape[0]
        if shape := shape_for(tensor.name, options.shapes):
            return max(shape[0], 1)
    for tensor in carriers:
        if allowed := _allowed_rows(tensor, options, built):
            low, best, high = allowed
            return rows if low <= rows <= high else max(best, 1)
    return rows


def _allowed_rows(tensor: Tensor, options: Options, built: ShapePlan | None) -> Shape | None:
    index = options.use_profile
    request = options.profiles[index] if index < len(options.profiles) else options
    if isinstance(named := (options.dim | request.dim).get(str(tensor.shape[0])), tuple):
        return named
    if built and index < len(built.profiles):
        return tuple(shape[0] for shape in built.profiles[index][tensor.name])
    if best := shape_for(tensor.name, request.opt_shapes):
        low = shape_for(tensor.name, request.min_shapes) or best
        high = shape_for(tensor.name, request.max_shapes) or best
        return low[0], best[0], high[0]
    return None


def _fit_all_batches(draft: SpecDraft, data: DataSet, asked: Options, shaping: Shaping) -> None:
    """Widens the ranges that the user left open, and refuses a batch that still cannot run."""
    plan = draft.plan
    assert plan
    if plan.profiles and shaping.built is None:
        draft.plan = plan = _widened(draft, data, asked, plan)
    profile = plan.profiles[asked.use_profile] if plan.profiles else {}
    fit = Fit(shaping.inputs, plan.shapes, profile)
    regrouped = False
    for name, shapes in data.each_shape():
        if not count_rows(shaping.inputs, shapes):
            raise BadInput(f"'{name}' has no rows.", "remove it from the data set")
        regrouped |= bool(fit.to_regroup(name, shapes))
    if regrouped:
        draft.notes += (
            f"The data set runs in batches of {fit.rows}. Where rows run short they are repeated, "
            "and the metrics count each once.",
        )


def _widened(draft: SpecDraft, data: DataSet, asked: Options, plan: ShapePlan) -> ShapePlan:
    index, inputs = asked.use_profile, data.inputs
    request = asked.profiles[index] if asked.profiles else asked
    given = (asked.shapes, request.min_shapes, request.opt_shapes, request.max_shapes)
    sized = [t for t in inputs if any(shape_for(t.name, shapes) is not None for shapes in given)]
    pinned = {e for t in sized for e in t.shape if e is not None} | {*asked.dim, *request.dim}
    seen = [shapes for _, shapes in data.each_shape()]
    wider: dict[str, Bounds] = {}
    for tensor in inputs:
        if tensor in sized or (bounds := plan.profiles[index].get(tensor.name)) is None:
            continue
        low, best, high = list(bounds[0]), bounds[1], list(bounds[2])
        for axis in range(len(best)):
            extent = None if tensor.holds_shape else tensor.shape[axis]
            if not isinstance(extent, int) and extent not in pinned:
                sizes = [low[axis], high[axis], *(shapes[tensor.name][axis] for shapes in seen)]
                low[axis], high[axis] = min(sizes), max(sizes)
        if (widened := (tuple(low), best, tuple(high))) != bounds:
            wider[tensor.name] = widened
    if wider and RUNTIMES[asked.runtime].builds_engines:
        lows, highs = ({name: bounds[end] for name, bounds in wider.items()} for end in (0, 2))
        draft.notes += (
            f"The batches differ in shape, so the engine is built for {format_shapes(lows)} to "
            f"{format_shapes(highs)}, and tuned for the first batch (--dim NAME=N fixes the batch size).",
        )
    profiles = list(plan.profiles)
    profiles[index] = profiles[index] | wider
    return plan.model_copy(update={"profiles": tuple(profiles)})
