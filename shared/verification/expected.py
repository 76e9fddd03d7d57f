"""What a model's outputs should be on one feed, and how that is stored."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np

from trtq.shared.verification.lists import Layout, Lists
from trtq.shared.verification.ties import ElementBounds, Picks, Ties
from trtq.shared.verification.tolerance import Array, Arrays, is_integer, widened

_EXTRAS = ""
"""The one name that no tensor can have."""
_ENOUGH_ROWS = 32
_MOST_VALUES = 1 << 18


@dataclass(frozen=True)
class Expected:
    outputs: Mapping[str, Array]
    ties: Ties = field(default_factory=Ties)
    random: Mapping[str, str] = field(default_factory=dict)
    """For each output that is random, the node that makes it so."""
    usual: Arrays = field(default_factory=dict)
    """What `usual_rows` found in the data set. It is not stored."""

    def without(self, names: Collection[str]) -> "Expected":
        return replace(self, outputs={n: a for n, a in self.outputs.items() if n not in names})

    def to_arrays(self) -> dict[str, Array]:
        """The outputs under their names, and all else as the bytes of one more array."""
        if not (self.ties.choices or self.random):
            return dict(self.outputs)
        arrays: list[Array] = []

        def stand_in(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return vars(value)
            arrays.append(value)
            return {_EXTRAS: f"arr_{len(arrays) - 1}"}

        index = json.dumps([self.ties, dict(self.random)], default=stand_in)
        np.savez(file := BytesIO(), *arrays, index=np.frombuffer(index.encode(), np.uint8))
        return {**self.outputs, _EXTRAS: np.frombuffer(file.getbuffer(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Expected":
        outputs = {name: array for name, array in arrays.items() if name != _EXTRAS}
        if _EXTRAS not in arrays:
            return cls(outputs)
        with np.load(BytesIO(arrays[_EXTRAS].tobytes())) as stored:
            ties, random = json.loads(
                stored["index"].tobytes(),
                object_hook=lambda part: stored[part[_EXTRAS]] if _EXTRAS in part else part,
            )
        ties["picks"] = {name: Picks(*parts) for name, parts in ties["picks"].items()}
        ties["spans"] = {name: ElementBounds(*parts) for name, parts in ties["spans"].items()}
        ties["lists"] = [
            Lists(**each | {"layouts": tuple(Layout(*parts) for parts in each["layouts"])})
            for each in ties["lists"]
        ]
        return cls(outputs, Ties(**ties), random)


def usual_rows(first: Arrays, batches: Iterable[Arrays]) -> dict[str, Array]:
    """The first rows of a data set's outputs, where one batch has too few to show their scale.

    One score will sometimes lie near 0, and is no more exact for that. One row of scores does not
    show how much of it is a bias.
    """
    few = {
        name: np.atleast_1d(array)
        for name, array in first.items()
        if not is_integer(array) and 0 < array.size < _MOST_VALUES
    }
    rows = {name: [a[:0]] for name, a in few.items() if len(a) < _ENOUGH_ROWS}
    for batch in islice(batches, _ENOUGH_ROWS if rows else 0):
        for name, found in rows.items():
            array = np.atleast_1d(batch[name])
            if array.shape[1:] == found[0].shape[1:] and len(found) * array.size < _MOST_VALUES:
                found.append(array)
    return {name: widened(np.concatenate(found))[:_ENOUGH_ROWS] for name, found in rows.items()}


def usual_for(expected: Array, usual: Array | None) -> Array | None:
    """Those rows, unless this batch's are of another shape."""
    return usual if usual is not None and usual.shape[1:] == expected.shape[1:] else None
