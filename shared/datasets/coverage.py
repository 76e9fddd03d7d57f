"""Which outputs a metric is computed on. The planner and the runner ask the same question."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trtq.shared.formats.grammar import Shape, format_shape
from trtq.shared.model.requirements import BUILT_IN, CLOSENESS, NEED_LABELS
from trtq.shared.model.tensors import Tensor, describe

Extents = Sequence[int | str | None]
"""An extent that is not a number matches any."""


class Unmeasurable(Exception):
    """A metric has no value. The argument says why."""


class LabelKind(NamedTuple):
    shape: Shape
    """That of one sample's labels."""
    largest: int | None
    """The largest class index. None for labels that are not whole numbers."""

    @classmethod
    def of(cls, labels: Any) -> "LabelKind":
        """Takes an array. A submit without labels does not import NumPy."""
        return cls(labels.shape[1:], int(labels.max()) if labels.dtype.kind in "biu" else None)


def _alike(ours: Extents, theirs: Extents) -> bool:
    """Equal, once axes of one element are left out."""
    if not ours or not theirs:
        return all(extent == 1 or not isinstance(extent, int) for extent in (*ours, *theirs))
    if (ours[0] == theirs[0] or not isinstance(ours[0], int)) and _alike(ours[1:], theirs[1:]):
        return True
    return (ours[0] == 1 and _alike(ours[1:], theirs)) or (
        theirs[0] == 1 and _alike(ours, theirs[1:])
    )


def class_axis(shape: Extents, labels: Shape | None = None) -> int | None:
    """Where scores have their classes: on axis 1 as in N x C x H x W, else on the last."""
    last = len(shape) - 1
    for axis in () if last < 1 else (1, last) if last >= 3 else (last, 1):
        others = [extent for at, extent in enumerate(shape) if at not in (0, axis)]
        if shape[axis] != 1 and (labels is None or _alike(others, labels)):
            return axis
    return None


def choices_per_label(shape: Extents, labels: Shape) -> int | None:
    """How many classes an integer output names for each label: 1 after ArgMax, k after TopK."""
    if shape and _alike(shape[1:], labels):
        return 1
    if len(shape) > 1 and _alike(shape[1:-1], labels):
        return shape[-1] if isinstance(shape[-1], int) else 1
    return None


def covered_outputs(
    metric: str, outputs: Sequence[Tensor], labels: LabelKind | None
) -> tuple[str, ...]:
    """Closeness covers every float output, and a metric of classes the first that holds classes."""
    if metric not in BUILT_IN:
        return tuple(tensor.name for tensor in outputs)
    floats = [tensor for tensor in outputs if "float" in tensor.dtype]
    if metric in CLOSENESS:
        if not floats:
            raise Unmeasurable(f"it is for floats, and there is only {describe(outputs)}")
        return tuple(tensor.name for tensor in floats)
    if metric in NEED_LABELS and labels is None:
        raise Unmeasurable("there are no labels")
    if labels and labels.largest is None:
        if metric in NEED_LABELS:
            raise Unmeasurable("the labels are not whole numbers")
        labels = None
    # TopK's values are sorted, so that it is their twin, the indices, that holds the classes.
    twins = {tensor.shape for tensor in outputs if tensor not in floats and tensor.shape}
    ordered = sorted(outputs, key=lambda tensor: tensor in floats and tensor.shape in twins)
    if found := [tensor for tensor in ordered if _holds_classes(tensor, labels)]:
        first = found[0]
        fixed = all(isinstance(extent, int) for extent in first.shape[1:])
        if labels and "top5" in metric and first not in floats and fixed:
            choices = choices_per_label(first.shape, labels.shape) or 0
            if choices < 5:
                raise Unmeasurable(f"'{first.name}' names only the top {choices}")
        return (first.name,)
    if labels is None:
        raise Unmeasurable(f"there are no classes in {describe(outputs)}")
    if metric not in NEED_LABELS:
        return covered_outputs(metric, outputs, None)
    each = f" with {format_shape(labels.shape)} to a row," if labels.shape else ""
    raise Unmeasurable(
        f"labels that go up to class {labels.largest}, counted from 0,{each} do not fit "
        f"{describe(outputs)}"
    )


def _holds_classes(tensor: Tensor, labels: LabelKind | None) -> bool:
    if "float" not in tensor.dtype:
        if labels is None:
            return bool(tensor.shape)
        return choices_per_label(tensor.shape, labels.shape) is not None
    if (axis := class_axis(tensor.shape, labels and labels.shape)) is None:
        return False
    classes = tensor.shape[axis]
    return not (labels and isinstance(classes, int) and classes <= (labels.largest or 0))
