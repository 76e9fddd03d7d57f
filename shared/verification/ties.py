"""What else a model's outputs may be because a choice was a near tie, and whether outputs are that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trtq.shared.model.measurements import Cause, OutputCheck
from trtq.shared.verification.elements import check_elements, failed, not_finite, unchecked
from trtq.shared.verification.lists import Crowded, Layout, Listing, Lists, find_layout
from trtq.shared.verification.tolerance import Array, Arrays, Tolerance, agree

_MOST_STRAYS = 0.02
Checks = Mapping[str, OutputCheck]

_MOST_BLENDED = 0.25
"""Where more of an output than this passes only by a wide span, little of it has been checked."""
_FEW_PICKS = 16
"""Beyond so many, an output of which most choices went the other way has shown little."""
_FEW_LEFT = 0.02
"""Nudges try only some combinations of ties, so this share of differences may stay unexplained."""


class Picks(NamedTuple):
    """Other values that single elements may have, as a pixel may have its second class."""

    at: Array
    values: Array

    def admit(self, actual: Array, allowed: Array) -> Array:
        admitted = np.zeros(actual.size, bool)
        close = agree(actual.ravel()[self.at], self.values, allowed.ravel()[self.at])
        admitted[self.at[close]] = True
        return admitted.reshape(actual.shape)


class ElementBounds(NamedTuple):
    """Bounds on each element, for what is rounded, counted or computed from many choices."""

    low: Array
    high: Array
    blended: bool

    def admit(self, actual: Array, allowed: Array) -> Array:
        with np.errstate(all="ignore"):
            within = (self.low - allowed <= actual) & (actual <= self.high + allowed)
            if not self.blended:
                return np.asarray(within)
            # Ties that cancel under every nudge may not in an engine, so a few values can stray
            # from their own spans: where ties reach at all, and as far as they move any value.
            widths = np.nan_to_num(self.high - self.low, posinf=0)
            reached, furthest = widths > 0, widths.max(initial=0) / 4
            strays = reached & ~within & (self.low - furthest <= actual)
            strays &= actual <= self.high + furthest
        few = np.count_nonzero(strays) <= _MOST_STRAYS * np.count_nonzero(reached)
        return np.asarray(within | strays if few else within)


@dataclass
class Ties:
    choices: dict[str, str] = field(default_factory=dict)
    """For each output that a near tie changes, the last choice before it."""
    picks: dict[str, Picks] = field(default_factory=dict)
    spans: dict[str, ElementBounds] = field(default_factory=dict)
    lists: list[Lists] = field(default_factory=list)
    lengths: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The fewest and the most elements that a blended output had."""
    untried: list[str] = field(default_factory=list)
    """Outputs whose near ties could not all be tried, so that a difference proves nothing."""


class Origin(NamedTuple):
    """How an output follows from choices."""

    choice: str
    list_id: int | None = None
    """Tells which choice made the last list before it."""
    listings: Sequence[Listing] = ()
    """What that list was like in each run."""
    rounded: bool = False
    blended: bool = False
    drifts: bool = False
    """A nudge moves all its values a little, beside what it chooses differently."""
    crowded: bool = False


def gather_ties(
    runs: Sequence[Arrays], bounds: int, origins: Mapping[str, Origin], tolerance: Tolerance
) -> Ties:
    """`runs` has the reference's outputs, then those that each nudge gave.

    The last `bounds` of them are no real runs: they hold only the sure rows, or all possible ones.
    """
    ties = Ties()
    groups: dict[object, list[Layout]] = {}
    for name, origin in origins.items():
        expected, *others = arrays = [run[name] for run in runs]
        allowed = tolerance.allowed(expected)
        alike = [other for other in others if other.shape == expected.shape]
        moved = [np.flatnonzero(~agree(other, expected, allowed)) for other in alike]
        if len(alike) == len(others) and not any(map(len, moved)):
            continue
        ties.choices[name] = origin.choice
        ties.untried += [name] * origin.crowded
        layout = None
        if any(listing.length != 1 for listing in origin.listings):
            layout = find_layout(name, arrays, origin.listings, guess=not origin.blended)
        if layout:
            lengths = tuple(array.shape[layout.axis] for array in arrays)
            key = origin.list_id, layout.lists, lengths, origin.drifts
            groups.setdefault(key, []).append(layout)
        if origin.drifts or (not layout and (origin.blended or origin.rounded)):
            real = [a for a in arrays[: len(arrays) - bounds] if a.shape == expected.shape]
            ties.spans[name] = _span(expected, real, origin.blended)
            sizes = [array.size for array in arrays]
            ties.lengths[name] = min(sizes), max(sizes)
        elif not layout:
            ties.picks[name] = _picks(expected, alike, moved)
    for layouts in groups.values():
        ties.lists.append(Lists.gather(layouts, runs, bounds, origins[layouts[0].name].drifts))
    return ties


def _picks(expected: Array, others: Sequence[Array], moved: Sequence[Array]) -> Picks:
    at = np.concatenate([np.zeros(0, np.int64), *moved])
    taken = (other.ravel()[where] for other, where in zip(others, moved, strict=True))
    values = np.concatenate([expected.ravel()[:0], *taken])
    order = np.lexsort((values, at))
    at, values = at[order], values[order]
    fresh = np.ones(len(at), bool)
    fresh[1:] = (at[1:] != at[:-1]) | (values[1:] != values[:-1])
    return Picks(at[fresh], values[fresh])


def _span(expected: Array, others: Sequence[Array], blended: bool) -> ElementBounds:
    low = high = middle = expected.astype(np.result_type(expected, np.float32))
    for other in others:
        low, high = np.fmin(low, other), np.fmax(high, other)
    if blended:
        # The engine's ties fall in a combination that no nudge had, so leave room on both sides.
        with np.errstate(all="ignore"):
            room = np.nan_to_num(2 * np.fmax(high - middle, middle - low), posinf=0)
            low, high = np.fmin(low, middle - room), np.fmax(high, middle + room)
    return ElementBounds(np.asarray(low), np.asarray(high), blended)


def allow_ties(
    checks: Checks, ours: Arrays, theirs: Arrays, ties: Ties, limit: Tolerance
) -> dict[str, OutputCheck]:
    """Takes the plain checks of the outputs that a near tie may change."""
    found, unrelated = dict(checks), set[str]()
    for lists in ties.lists:
        own = {each.name: checks[each.name] for each in lists.layouts if each.name in checks}
        if any(check.passed is False for check in own.values()):
            try:
                found |= _by_rows(own, lists, ours, theirs, ties, limit)
                for each in lists.layouts:
                    failing = each.name in own and not found[each.name].passed
                    if failing and lists.drifts and lists.unrelated(each, ours, limit):
                        unrelated.add(each.name)
            except Crowded:
                found |= {n: _left_open(n, ties) for n, check in own.items() if not check.passed}
    for name, check in found.items():
        if check.passed is False and name not in unrelated:
            check = _by_elements(check, ours[name], theirs[name], ties, limit)
        if check.passed is False:
            why = f"{check.problem}, which no near tie at {ties.choices[name]} explains"
            check = check.model_copy(update={"problem": why})
        found[name] = check
    return found


def _by_rows(
    checks: Checks, lists: Lists, ours: Arrays, theirs: Arrays, ties: Ties, limit: Tolerance
) -> dict[str, OutputCheck]:
    rows = {name: ours[name] for name in checks}
    differing = [name for name, check in checks.items() if check.passed is False]
    at_fault = lists.at_fault(rows, limit)
    if not (at_fault or lists.tells_apart(rows, limit)):
        return {name: _left_open(name, ties) for name in differing}
    found = {
        name: _as_tied(name, ours[name], theirs[name], limit)
        for name in differing
        if name not in at_fault
    }
    if found and not lists.drifts:
        # These agree with the reference, but not with an output in which a tie went the other way.
        stale = [name for name in at_fault if name in checks and checks[name].passed]
        found |= {name: failed(name, f"is not in the order of '{differing[0]}'") for name in stale}
    return found


def _by_elements(
    check: OutputCheck, actual: Array, expected: Array, ties: Ties, limit: Tolerance
) -> OutputCheck:
    name = check.name
    leeway = ties.picks.get(name) or ties.spans.get(name)
    blended = name in ties.spans and ties.spans[name].blended
    if leeway and actual.shape == expected.shape:
        tied = leeway.admit(actual, limit.allowed(expected))
        check = check_elements(name, actual, expected, limit, tied)
        mostly_ties = check.passed and check.ties > max(_MOST_BLENDED * actual.size, 1)
        nearly_explained = 0 < check.mismatched <= _FEW_LEFT * check.ties
        mostly_picked = name in ties.picks and check.ties > max(actual.size / 2, _FEW_PICKS)
        if (blended and (mostly_ties or nearly_explained)) or (check.passed and mostly_picked):
            return _left_open(name, ties)
    elif blended and ties.lengths[name][0] <= actual.size <= ties.lengths[name][1]:
        return _left_open(name, ties)
    sound = not_finite(expected) or not not_finite(actual)
    return _left_open(name, ties) if not check.passed and name in ties.untried and sound else check


def _left_open(name: str, ties: Ties) -> OutputCheck:
    why = f"differs, and too many near ties at {ties.choices[name]} leave open whether it may"
    return unchecked(name, Cause.TIES, why)


def _as_tied(name: str, actual: Array, expected: Array, limit: Tolerance) -> OutputCheck:
    if actual.shape == expected.shape:
        return check_elements(name, actual, expected, limit, np.ones((), bool))
    ties = abs(actual.size - expected.size)
    return OutputCheck(name=name, passed=True, elements=actual.size, ties=ties)
