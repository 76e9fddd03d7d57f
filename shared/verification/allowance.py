"""A second look at outputs that differ from the reference: does a near tie explain them?"""

from collections.abc import Mapping

import numpy as np

from trtq.shared.model.measurements import Cause, OutputCheck
from trtq.shared.verification.elements import check_elements, failed, not_finite, unchecked
from trtq.shared.verification.lists import Crowded, Lists
from trtq.shared.verification.ties import Ties
from trtq.shared.verification.tolerance import Array, Arrays, Tolerance

Checks = Mapping[str, OutputCheck]

_MOST_BLENDED = 0.25
"""Where more of an output than this passes only by a wide span, little of it has been checked."""
_FEW_PICKS = 16
"""Beyond so many, an output of which most choices went the other way has shown little."""
_FEW_LEFT = 0.02
"""Nudges try only some combinations of ties, so this share of differences may stay unexplained."""


def allow_ties(
    checks: Checks, ours: Arrays, theirs: Arrays, ties: Ties, limit: Tolerance
) -> dict[str, OutputCheck]:
    """Takes the plain checks of the outputs that a near tie may change."""
    found, unrelated = dict(checks), set[str]()
    for lists in ties.lists:
        own = {name: checks[name] for name in lists.names if name in checks}
        if any(check.passed is False for check in own.values()):
            try:
                found |= _by_rows(own, lists, ours, theirs, ties, limit)
                failing = [e for e in lists.layouts if e.name in own and not found[e.name].passed]
                unrelated |= {
                    e.name for e in failing if lists.drifts and lists.unrelated(e, ours, limit)
                }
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
