"""Decides whether outputs match their reference."""

from collections.abc import Sequence

import numpy as np

from trtq.shared.model.measurements import Accuracy, Cause, OutputCheck
from trtq.shared.text import counted
from trtq.shared.verification.elements import check_elements, failed, not_finite, unchecked
from trtq.shared.verification.expected import Expected, usual_for
from trtq.shared.verification.ties import allow_ties
from trtq.shared.verification.tolerance import Array, Arrays, Tolerance, widened

_MOST_NAMED = 3


def compare_outputs(
    outputs: Arrays,
    expected: Expected | Arrays,
    precision: str,
    rtol: float | None = None,
    atol: float | None = None,
) -> Accuracy:
    """Each output must lie within the tolerance of its reference, or follow from a near tie."""
    tolerance = Tolerance.of(precision, rtol, atol)
    if not isinstance(expected, Expected):
        expected = Expected(expected)
    ours = {name: widened(array) for name, array in outputs.items()}
    theirs = {name: widened(array) for name, array in expected.outputs.items()}
    checks = {}
    for name in ours | theirs:
        if name not in ours or name not in theirs:
            checks[name] = failed(name, "is missing" + " from the reference" * (name in ours))
        elif name in expected.random:
            checks[name] = _check_random(name, ours[name], theirs[name], expected.random[name])
        else:
            usual = usual_for(theirs[name], expected.usual.get(name))
            checks[name] = check_elements(name, ours[name], theirs[name], tolerance, None, usual)
    if (ties := expected.ties).choices:
        open_to_ties = [n for n in ties.choices if n in ours and n in theirs]
        checks |= allow_ties({n: checks[n] for n in open_to_ties}, ours, theirs, ties, tolerance)
    base = Accuracy(passed=True, precision=precision, rtol=tolerance.rtol, atol=atol)
    return summarize(base, tuple(checks.values()))


def first_few(parts: Sequence[str], separator: str = "; ") -> str:
    more = [f"and {len(parts) - _MOST_NAMED} more"] if len(parts) > _MOST_NAMED else []
    return separator.join([*parts[:_MOST_NAMED], *more])


def summarize(accuracy: Accuracy, checks: Sequence[OutputCheck]) -> Accuracy:
    """With these checks: wrong if one failed, else not verified if one could not be made."""
    wrong = [check for check in checks if check.passed is False]
    open_ = [check for check in checks if check.passed is None]
    problems = [f"output '{check.name}' {check.problem}" for check in wrong or open_]
    # A cause that the user can remove comes before one that nobody can.
    causes = sorted((check.cause for check in open_), key=lambda cause: cause == Cause.RANDOM)
    return accuracy.model_copy(
        update={
            "passed": False if wrong else None if open_ else True,
            "cause": causes[0] if open_ and not wrong else None,
            "reason": first_few(problems) or None,
            "outputs": tuple(checks),
        }
    )


def unless_empty(accuracy: Accuracy) -> Accuracy:
    """Outputs with no value at all, as a detector's that finds nothing, show nothing."""
    if not accuracy.passed or any(check.elements for check in accuracy.outputs):
        return accuracy
    why = "is empty, as the reference is"
    return summarize(accuracy, [unchecked(c.name, Cause.EMPTY, why) for c in accuracy.outputs])


def without_reference(outputs: Arrays, precision: str, cause: Cause, reason: str) -> Accuracy:
    """Not verified, unless an output has NaN or +∞. A mask may well put −∞ in a right one."""
    accuracy = Accuracy(passed=None, cause=cause, reason=reason, precision=precision)
    broken = [
        failed(name, f"has {not_finite(wide)} values of {wide.size:,}", "not_finite")
        for name, array in outputs.items()
        if not ((wide := widened(array)) < np.inf).all()
    ]
    return summarize(accuracy, broken) if broken else accuracy


def _check_random(name: str, actual: Array, expected: Array, node: str) -> OutputCheck:
    if (odd := not_finite(actual)) and not not_finite(expected):
        problem = f"has {odd} values of {actual.size:,}, where the reference has none"
        return failed(name, problem, "not_finite")
    return unchecked(name, Cause.RANDOM, f"is random, as it follows from {node}")


def _by_output(counts: dict[str, int]) -> str:
    found = [f"{counted(count, 'value')} of '{name}'" for name, count in counts.items() if count]
    return first_few(found, ", ")


def notes_on(accuracy: Accuracy, unsteady: int = 0) -> list[str]:
    """What a user should know beside the verdict.

    `unsteady` counts the launches that were beyond the tolerance of the first.
    """
    passed = [check for check in accuracy.outputs if check.passed]
    notes = []
    if tied := _by_output({check.name: check.ties for check in passed}):
        notes.append(f"Near ties went the other way than in the reference, and pass: {tied}.")
    if odd := _by_output({check.name: check.not_finite for check in passed}):
        notes.append(f"Infinite or NaN as in the reference, and so passed: {odd}.")
    random = any(check.cause == Cause.RANDOM for check in accuracy.outputs)
    if (launches := accuracy.launches) and unsteady:
        notes.append(
            f"On {unsteady:,} of {launches.checked:,} launches the outputs were far from those of "
            "the first. Unless the model is random, the engine may be wrong on some launches."
        )
    elif launches and launches.varied and not (random or launches.wrong):
        notes.append(
            f"The outputs of {launches.varied:,} of {launches.checked:,} launches differ from the "
            "first launch's, but only within the tolerance."
        )
    return notes
