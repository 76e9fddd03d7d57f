"""Keeps count over many launches of one feed, since an engine may be wrong on only some."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from trtq.shared.model.measurements import Accuracy, Cause, Launches, OutputCheck
from trtq.shared.verification.accuracy import summarize
from trtq.shared.verification.tolerance import Array, Arrays

Check = Callable[[Arrays], Accuracy]


def _same_bits(ours: Arrays, theirs: Arrays) -> bool:
    def bits(array: Array) -> Array:
        return np.ravel(array).view(f"u{min(array.itemsize, 8)}")

    return all(
        array.shape == theirs[name].shape and np.array_equal(bits(array), bits(theirs[name]))
        for name, array in ours.items()
    )


class LaunchTally:
    def __init__(self, first: Arrays, check: Check, check_against_first: Check) -> None:
        self._first, self._check, self._check_against_first = first, check, check_against_first
        self._verdict = check(first)
        self.outputs = first
        """Those of the first launch that was wrong, or else of the first."""
        self._count = self.wrong = self._varied = 0
        self.differed = False
        """Whether any launch differed from the first, rightly or wrongly."""
        self._worst: dict[str, OutputCheck] = {}
        self._failures = Counter[str]()
        self._erratic: set[str] = set()
        self.add(first)

    def add(self, outputs: Arrays) -> None:
        # Most engines repeat themselves bit for bit, and that takes far less time to see.
        same = _same_bits(outputs, self._first)
        verdict = self._verdict if same else self._check(outputs)
        self._count += 1
        self.differed |= not same
        if verdict.passed is False:
            self.outputs = self.outputs if self.wrong else outputs
            self.wrong += 1
        else:
            self._varied += not same
        for check in verdict.outputs:
            self._failures[check.name] += check.passed is False
            worst = self._worst.setdefault(check.name, check)
            self._worst[check.name] = check if check.badness > worst.badness else worst
        if not same:
            self._find_erratic(outputs)

    def _find_erratic(self, outputs: Arrays) -> None:
        """A race can be lost on every launch, and is then still no steady fault."""
        never_right = {name for name, count in self._failures.items() if count == self._count}
        if names := (never_right - self._erratic) & outputs.keys():
            found = self._check_against_first({name: outputs[name] for name in names})
            self._erratic |= {check.name for check in found.wrong_outputs}

    def accuracy(self) -> Accuracy:
        """Each output as it was on its worst launch."""
        if self._verdict.cause == Cause.NOT_ASKED:
            return self._verdict
        launches = Launches(checked=self._count, wrong=self.wrong, varied=self._varied)
        checks = [self._with_count(check) for check in self._worst.values()]
        accuracy = summarize(self._verdict, checks) if checks else self._verdict
        return accuracy.model_copy(update={"launches": launches})

    def _with_count(self, check: OutputCheck) -> OutputCheck:
        failures, problem = self._failures[check.name], check.problem
        erratic = check.name in self._erratic and failures == self._count
        if erratic:
            problem = f"is wrong on all {failures:,} launches, in different ways: it {problem}"
        elif 0 < failures < self._count:
            problem = f"is wrong on {failures:,} of {self._count:,} launches: it {problem}"
        changes = {"problem": problem, "wrong_launches": failures, "erratic": erratic}
        return check.model_copy(update=changes)
