"""One verdict from the element checks of many batches, and from the requirements."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from trtq.shared.model.measurements import Accuracy, OutputCheck, RequirementCheck
from trtq.shared.model.requirements import format_metric
from trtq.shared.text import quoted
from trtq.shared.verification.accuracy import first_few, summarize

_NO_ERROR = -1.0


class ElementTotals:
    """Keeps each output's first failure, its largest errors, and its counts."""

    def __init__(self, required: Collection[str]) -> None:
        """A requirement judges the `required` outputs, so their element checks fail nothing."""
        self._required = required
        self._checks: dict[str, OutputCheck] = {}
        self._failures = Counter[str]()
        self._gravest = _NO_ERROR
        self.batches = 0
        self.first_wrong: int | None = None
        self.worst: int | None = None
        """The batch with the gravest error, excused or not."""

    def add(self, batch: str, checks: Sequence[OutputCheck]) -> None:
        checks = excused(checks, self._required)
        if self.first_wrong is None and any(check.passed is False for check in checks):
            self.first_wrong = self.batches
        if (gravest := max(map(_gravity, checks), default=_NO_ERROR)) > self._gravest:
            self._gravest, self.worst = gravest, self.batches
        self.batches += 1
        for check in checks:
            if check.passed is False:
                self._failures[check.name] += 1
                check = check.model_copy(update={"problem": f"{check.problem}, in '{batch}'"})
            earlier = self._checks.get(check.name)
            self._checks[check.name] = _joined(earlier, check) if earlier else check

    def over(self, timed: Sequence[OutputCheck]) -> tuple[OutputCheck, ...]:
        """The data set's checks, except where those of the `timed` batch alone found a fault."""
        checks = {check.name: check for check in timed}
        for name, check in self._checks.items():
            if failures := self._failures.get(name):
                count = f" (wrong in {failures:,} of {self.batches:,} batches)"
                launched = checks.get(name, OutputCheck(name=name, passed=None))
                changes = {
                    "problem": f"{check.problem}{count}",
                    "wrong_launches": launched.wrong_launches,
                    "erratic": launched.erratic,
                }
                checks[name] = check.model_copy(update=changes)
            elif name not in checks or checks[name].badness[0] <= check.badness[0]:
                checks[name] = check
        return tuple(checks.values())


def _largest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _gravity(check: OutputCheck) -> float:
    """A NaN or a wrong shape is graver than any difference in values."""
    if check.wrongness is None:
        return _NO_ERROR
    return (check.relative_error or 0) if check.wrongness == "values" else math.inf


def _joined(earlier: OutputCheck, later: OutputCheck) -> OutputCheck:
    both_passed = earlier.passed and later.passed
    worse = max(earlier, later, key=_gravity if both_passed else lambda check: check.badness[0])
    measured = () if earlier.unmeasurable or later.unmeasurable else (earlier, later)
    return worse.model_copy(
        update={
            "max_abs_error": _largest(check.max_abs_error for check in measured),
            "relative_error": _largest(check.relative_error for check in measured),
            "mismatched": earlier.mismatched + later.mismatched,
            "elements": earlier.elements + later.elements,
            "ties": earlier.ties + later.ties,
            "not_finite": earlier.not_finite + later.not_finite,
        }
    )


def excused(checks: Sequence[OutputCheck], outputs: Collection[str]) -> tuple[OutputCheck, ...]:
    """The errors of these outputs stay on record, and fail nothing."""
    return tuple(
        check.model_copy(update={"passed": True, "cause": None, "problem": None})
        if check.name in outputs
        else check
        for check in checks
    )


def concluded(
    timed: Accuracy,
    checks: Sequence[OutputCheck],
    requirements: Sequence[RequirementCheck],
    outputs: Collection[str],
) -> Accuracy:
    """`timed` is the verdict on the timed batch, and `checks` those of all, already excused."""
    timed = timed.model_copy(update={"requirements": tuple(requirements), "outputs": tuple(checks)})
    if not (unmet := [check for check in requirements if not check.passed]):
        found = summarize(timed, checks)
        covered = {name for check in requirements for name in check.outputs}
        checked = timed.passed is not None or (requirements and covered.issuperset(outputs))
        return found if checked or not found.passed else timed
    problems = [_explained(check) for check in unmet]
    problems += [f"output '{c.name}' {c.problem}" for c in checks if c.passed is False]
    blamed = {name: check.requirement for check in unmet for name in check.outputs}
    marked = tuple(
        check.model_copy(update={"passed": False, "problem": f"fails {blamed[check.name]}"})
        if check.name in blamed and check.passed
        else check
        for check in checks
    )
    changes = {"passed": False, "cause": None, "reason": first_few(problems), "outputs": marked}
    return timed.model_copy(update=changes)


def _explained(check: RequirementCheck) -> str:
    if check.value is None:
        return f"{check.requirement} could not be evaluated: {check.problem}"
    value = format_metric(check.metric, check.value)
    worst = "the worst of " if len(check.outputs) > 1 else ""
    return f"{check.requirement} does not hold: it is {value} for {worst}{quoted(check.outputs, 3)}"
