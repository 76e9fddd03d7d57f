"""Outputs that are lists, such as the top k or the boxes that NMS keeps.

A near tie moves whole rows: a box, its score and its label go to another place together. So the
outputs of one list are joined into rows, and each row must be one that a nudge gave, in a place
that the nudges gave it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trtq.shared.formats.grammar import Shape
from trtq.shared.verification.tolerance import Array, Arrays, Tolerance, agree, is_integer

_LONG = 8
_FEW = 0.25
_MOST_PAIRS = 2_000_000


class Listing(NamedTuple):
    """What a choice gave: so many lists of `length` entries, along `axis`."""

    lists: int
    length: int
    axis: int


class Layout(NamedTuple):
    """Where an output has its lists."""

    name: str
    axis: int
    lists: int
    others: Shape
    """Its shape without that axis. The first of these axes tell the lists apart."""
    integers: bool

    @property
    def width(self) -> int:
        return math.prod(self.others) // self.lists

    def fits(self, array: Array) -> bool:
        shape, axis = array.shape, self.axis
        return len(shape) > axis and shape[:axis] + shape[axis + 1 :] == tuple(self.others)

    def rows(self, array: Array) -> Array:
        """As (list, place, column)."""
        shape = self.lists, self.width, array.shape[self.axis]
        return np.moveaxis(array, self.axis, -1).reshape(shape).swapaxes(1, 2)


def find_layout(
    name: str, arrays: Sequence[Array], listings: Sequence[Listing], guess: bool
) -> Layout | None:
    """Takes an output and its choice's listing under each nudge, the reference's first.

    With `guess`, an output that was cut or padded to another length is taken for a list too.
    """
    shapes = [array.shape for array in arrays]
    shape, own = shapes[0], listings[0]
    if any(len(other) != len(shape) for other in shapes):
        return None
    axes = sorted(range(len(shape)), key=lambda axis: axis != own.axis)
    extents = {axis: [each[axis] for each in shapes] for axis in axes}
    found = [axis for axis in axes if extents[axis] == [each.length for each in listings]]
    found += [axis for axis in axes if len(set(extents[axis])) > 1]
    found += [axis for axis in axes if shape[axis] == own.lists * own.length]
    if guess:
        found += sorted(axes, key=lambda axis: (axis != own.axis or shape[axis] == 1, -shape[axis]))
    for axis in found:
        others = shape[:axis] + shape[axis + 1 :]
        leading = [math.prod(others[:end]) for end in range(len(others) + 1)]
        if all(others) and all(s[:axis] + s[axis + 1 :] == others for s in shapes):
            count = own.lists if own.lists in leading else 1
            return Layout(name, axis, count, others, is_integer(arrays[0]))
    return None


def _joined(layouts: Sequence[Layout], arrays: Arrays) -> Array:
    return np.concatenate([each.rows(arrays[each.name]) for each in layouts], -1, dtype=np.float64)


@dataclass(frozen=True)
class Lists:
    """Every row that the reference or a nudge gave."""

    layouts: tuple[Layout, ...]
    rows: Array
    owner: Array
    """The list that a row is in."""
    first: Array
    last: Array
    """The first and the last place that it was seen in."""
    needed: Array
    """No nudge took it out of its list."""
    lengths: tuple[int, int]
    """The shortest and the longest that a nudge made the lists."""
    drifts: bool
    """A row's values follow from other rows too, so that it never comes back bit for bit."""

    @classmethod
    def gather(
        cls, layouts: Sequence[Layout], runs: Sequence[Arrays], bounds: int, drifts: bool
    ) -> "Lists":
        """Takes `runs` and `bounds` as `gather_ties` does."""
        reference = _joined(layouts, runs[0])
        records, places, times_seen = [], [], np.zeros(len(reference), int)
        for run in runs:
            lists = _joined(layouts, run)
            owners = np.arange(len(lists))
            if run is not runs[0] and lists.shape == reference.shape:
                owners = np.flatnonzero((lists != reference).any(axis=(1, 2)))
            times_seen[owners] += 1
            _, length, width = lists.shape
            keyed = np.column_stack([np.repeat(owners, length), lists[owners].reshape(-1, width)])
            records.append(np.column_stack([keyed, repeats(numbered(keyed))]))
            places.append(np.tile(np.arange(length), len(owners)))
        record, place = np.concatenate(records), np.concatenate(places)
        numbers = numbered(record)
        _, at, seen = np.unique(numbers, return_index=True, return_counts=True)
        first, last, owner = place[at], place[at], record[at, 0].astype(np.int64)
        np.minimum.at(first, numbers, place)
        np.maximum.at(last, numbers, place)
        needed = seen == times_seen[owner]
        last[~needed] = np.iinfo(last.dtype).max  # It passes every later place on its way out.
        real = [run[layouts[0].name].shape[layouts[0].axis] for run in runs[: len(runs) - bounds]]
        rows, lengths = record[at, 1:-1], (min(real), max(real))
        if bounds or lengths[0] < lengths[1]:
            first[~needed] = 0  # Such a row may have been seen only among all that are possible.
        return cls(tuple(layouts), rows, owner, first, last, needed, lengths, drifts)

    def at_fault(self, outputs: Arrays, tolerance: Tolerance) -> list[str]:
        """The outputs that no near tie explains. Of two that disagree, it is the later one."""
        allowed = self._allowed(tolerance)
        present = [e for e in self.layouts if e.name in outputs and e.fits(outputs[e.name])]
        good = present
        if not self._admits(present, outputs, allowed):
            good = []
            for layout in present:
                good += [layout] * self._admits([*good, layout], outputs, allowed)
        return [layout.name for layout in self.layouts if layout not in good]

    def tells_apart(self, outputs: Arrays, tolerance: Tolerance) -> bool:
        """Whether agreeing with these rows is evidence. Among crowded ones, any row finds a match.

        It is if the rows lie apart, or the outputs lie much nearer to them than they to each other.
        """
        from scipy.spatial import KDTree

        layouts = [layout for layout in self.layouts if layout.name in outputs]
        if self.drifts or all(layout.integers for layout in layouts):
            return True
        columns = self._columns(layouts)
        unit = self._allowed(tolerance)[:, columns].mean(axis=0) + 1e-9
        ours = in_units(_joined(layouts, outputs).reshape(-1, len(columns)), unit)
        tree = KDTree(np.unique(in_units(self.rows[:, columns], unit), axis=0))
        distances = tree.query(ours, k=2, p=np.inf)[0]
        nearest, second = np.median(distances, axis=0) if len(ours) else (0, 1)
        return bool(second >= 1 or nearest <= second / 2)

    def unrelated(self, layout: Layout, outputs: Arrays, tolerance: Tolerance) -> bool:
        """Whether hardly a row of a long list is like any that was seen, in whatever place."""
        if not layout.fits(array := outputs[layout.name]) or array.shape[layout.axis] < _LONG:
            return False
        ours, _ = self._pairs([layout], outputs, self._allowed(tolerance))
        return len(np.unique(ours)) < _FEW * array.size / layout.width

    def _pairs(
        self, layouts: Sequence[Layout], outputs: Arrays, allowed: Array
    ) -> tuple[Array, Array]:
        lists, columns = _joined(layouts, outputs), self._columns(layouts)
        count, length, width = lists.shape
        return close_pairs(
            np.column_stack([np.repeat(np.arange(count), length), lists.reshape(-1, width)]),
            np.column_stack([self.owner, self.rows[:, columns]]),
            np.column_stack([np.zeros(len(self.rows)), allowed[:, columns]]),
        )

    def _columns(self, layouts: Sequence[Layout]) -> Array:
        widths = [layout.width for layout in self.layouts]
        return np.flatnonzero(np.repeat([each in layouts for each in self.layouts], widths))

    def _allowed(self, tolerance: Tolerance) -> Array:
        parts = [(self.rows[:, self._columns([each])], each.integers) for each in self.layouts]
        return np.hstack([tolerance.allowed(v.astype(int) if whole else v) for v, whole in parts])

    def _admits(self, layouts: Sequence[Layout], outputs: Arrays, allowed: Array) -> bool:
        if len({outputs[each.name].shape[each.axis] for each in layouts}) != 1:
            return False
        count, length = layouts[0].lists, outputs[layouts[0].name].shape[layouts[0].axis]
        shortest, longest = self.lengths
        slack = (longest - shortest) // 4
        if not shortest - slack <= length <= longest + slack:
            return False
        if not length:
            return not self.needed.any()
        place = np.arange(count * length) % length
        ours, theirs = self._pairs(layouts, outputs, allowed)
        first = self.first[theirs]
        if self.drifts:
            earliest = np.full(len(place), length)
            np.minimum.at(earliest, ours, first)
            first = earliest[ours]
        placed = (first <= place[ours]) & (place[ours] <= self.last[theirs])
        ours, theirs = ours[placed], theirs[placed]
        # If our rows can all be paired, and so can the needed ones, one pairing does both.
        needed = self.needed[theirs]
        return most_pairs(ours, theirs) == len(place) and (
            most_pairs(ours[needed], theirs[needed]) == int(self.needed.sum())
        )


class Crowded(Exception):
    """So many rows lie within the tolerance of each other that pairing them would show little."""


def numbered(keys: Array) -> Array:
    """Equal rows get equal numbers."""
    packed = np.ascontiguousarray(keys).view(f"V{keys.shape[1] * keys.itemsize}").ravel()
    return np.unique(packed, return_inverse=True)[1]


def repeats(numbers: Array) -> Array:
    """How often each number has come before."""
    order = np.argsort(numbers, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - np.searchsorted(numbers[order], numbers[order])
    return counts


def in_units(rows: Array, unit: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(rows / unit).clip(-1e30, 1e30))


def close_pairs(ours: Array, theirs: Array, allowed: Array) -> tuple[Array, Array]:
    """The indices of each pair of rows that agree in every column."""
    from scipy.spatial import KDTree

    # In these units no pair that agrees is further apart than 1, so a tree finds all candidates.
    unit = 1.01 * allowed.max(axis=0, initial=0) + 1e-9
    trees = [KDTree(in_units(rows, unit)) for rows in (ours, theirs)]
    if trees[0].count_neighbors(trees[1], 1, np.inf) > _MOST_PAIRS:
        raise Crowded
    pairs = trees[0].sparse_distance_matrix(trees[1], 1, np.inf, "ndarray")
    left, right = pairs["i"], pairs["j"]
    for column in range(ours.shape[1]):
        close = agree(ours[left, column], theirs[right, column], allowed[right, column])
        left, right = left[close], right[close]
    return left, right


def most_pairs(left: Array, right: Array) -> int:
    """How many of these pairs can hold at once, with no index in two."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_flow

    if not len(left):
        return 0
    # As a flow. SciPy's own matching takes ten seconds for 500 rows of which one has no partner.
    right = right + left.max() + 1
    source, sink, ours, theirs = right.max() + 1, right.max() + 2, np.unique(left), np.unique(right)
    starts = np.concatenate([np.full(len(ours), source), left, theirs]).astype("i4")
    ends = np.concatenate([ours, right, np.full(len(theirs), sink)]).astype("i4")
    graph = csr_array((np.ones(len(starts), "i4"), (starts, ends)), shape=(sink + 1, sink + 1))
    return int(maximum_flow(graph, source, sink).flow_value)
