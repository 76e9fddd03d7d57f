"""Fits a data set's batches to the batch size that an engine runs. A row is one sample."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import Array, all_shapes
from trtq.shared.formats.batches import Batch
from trtq.shared.formats.grammar import Shape, format_shape
from trtq.shared.model.profiles import Profile
from trtq.shared.model.tensors import Tensor

ShapesByInput = Mapping[str, Shape]


class Piece(NamedTuple):
    """What runs as one inference."""

    name: str
    feed: Mapping[str, Array]
    rows: int
    repeated: int = 0
    """Rows after those, which only fill the batch."""


def row_inputs(inputs: Sequence[Tensor], shapes: ShapesByInput) -> list[Tensor]:
    """The inputs whose first axis is the batch. Others, such as a scale, go with every row."""
    data = [tensor for tensor in inputs if tensor.shape and not tensor.holds_shape]
    free = [tensor for tensor in data if not isinstance(tensor.shape[0], int)]
    alike = free or [tensor for tensor in data if tensor.shape[0] == data[0].shape[0]]
    return [tensor for tensor in alike if shapes[tensor.name][0] == shapes[alike[0].name][0]]


def count_rows(inputs: Sequence[Tensor], shapes: ShapesByInput) -> int:
    return next((shapes[tensor.name][0] for tensor in row_inputs(inputs, shapes)), 1)


def resized(batch: Mapping[str, Array], names: Iterable[str], rows: int) -> dict[str, Array]:
    """Cuts the named arrays to `rows`, or repeats their rows in turn."""
    return {**batch, **{name: batch[name][np.arange(rows) % len(batch[name])] for name in names}}


@dataclass(frozen=True)
class Fit:
    """What an engine admits: the shapes that are timed, and the profile around them."""

    inputs: Sequence[Tensor]
    timed: ShapesByInput
    profile: Profile

    @property
    def rows(self) -> int:
        return count_rows(self.inputs, self.timed)

    def to_regroup(self, name: str, shapes: ShapesByInput) -> list[str]:
        """The inputs whose rows must be regrouped for this batch to run; none if it runs as it is."""
        if self._misfit(shapes) is None:
            return []
        timed = row_inputs(self.inputs, self.timed)
        names = [tensor.name for tensor in row_inputs(self.inputs, shapes) if tensor in timed]
        regrouped = {**shapes, **{each: (self.rows, *shapes[each][1:]) for each in names}}
        if (misfit := self._misfit(regrouped)) is not None:
            low, high = map(format_shape, self._bounds(misfit))
            raise BadInput(
                f"'{name}' holds '{misfit}' as {format_shape(shapes[misfit])}, and the engine takes "
                + (f"only {low}." if low == high else f"from {low} to {high}."),
                "pad the batches to one shape, or build for a range with --dim NAME=MIN:OPT:MAX",
            )
        return names

    def _bounds(self, name: str) -> tuple[Shape, Shape]:
        low, _, high = self.profile.get(name) or (self.timed[name],) * 3
        return low, high

    def _misfit(self, shapes: ShapesByInput) -> str | None:
        for name, shape in shapes.items():
            low, high = self._bounds(name)
            if not all(a <= b <= c for a, b, c in zip(low, shape, high, strict=True)):
                return name
        return None

    def pieces(self, batches: Iterable[Batch]) -> Iterator[Piece]:
        """Every row once, in order. What is left over from one batch joins the next, if it can."""
        waiting: Batch | None = None
        names: list[str] = []
        for batch in batches:
            shapes = all_shapes(batch.arrays, self.inputs)
            if waiting and (joined := _joined(waiting.arrays, batch.arrays, names)):
                arrays: Mapping[str, Array] = joined
            else:
                if waiting:
                    yield self._filled(waiting, names)
                arrays, names = batch.arrays, self.to_regroup(batch.name, shapes)
            waiting = None
            if not names:
                yield Piece(batch.name, arrays, count_rows(self.inputs, shapes))
                continue
            for start in range(0, len(arrays[names[0]]), size := self.rows):
                part = {**arrays, **{name: arrays[name][start : start + size] for name in names}}
                if len(part[names[0]]) == size:
                    yield Piece(batch.name, part, size)
                else:
                    waiting = Batch(batch.name, part)
        if waiting:
            yield self._filled(waiting, names)

    def _filled(self, batch: Batch, names: Sequence[str]) -> Piece:
        rows = len(batch.arrays[names[0]])
        return Piece(batch.name, resized(batch.arrays, names, self.rows), rows, self.rows - rows)


def _joined(
    first: Mapping[str, Array], second: Mapping[str, Array], names: Sequence[str]
) -> dict[str, Array] | None:
    """The rows of both, if they agree in all else."""
    rows = len(second[names[0]])
    for name, array in first.items():
        if name in names:
            if second[name].shape != (rows, *array.shape[1:]):
                return None
        elif not np.array_equal(array, second[name]):
            return None
    return {**first, **{name: np.concatenate([first[name], second[name]]) for name in names}}
