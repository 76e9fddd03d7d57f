"""Which tensors to examine in the search for the first wrong one."""

from collections.abc import Iterable, Mapping, Sequence

from trtq.service.decisions.reruns import MOST_MARKS, sample_of

_FEWER = 8


class TensorSearch:
    """Follows the passes, each of which makes some tensors outputs and checks them.

    Making a tensor an output changes the engine, and may hide the fault. A pass in which nothing is
    wrong therefore clears no tensor, and the search goes on with fewer marks at a time.
    """

    def __init__(self, inputs: Mapping[str, Sequence[str]], wrong: Iterable[str] = ()) -> None:
        """`inputs` has, in the graph's order, what each tensor is computed from.

        `wrong` are the outputs that are known to be.
        """
        self._inputs, self._order = inputs, list(inputs)
        self.passed: dict[str, bool | None] = dict.fromkeys(wrong, False)
        """None for a tensor that cannot be judged."""
        self.hidden_by: str | None = None
        """A tensor that hides the fault even when it alone is marked. That ends the search."""
        self._most = MOST_MARKS

    @property
    def first_wrong(self) -> str | None:
        return next((name for name in self._order if self.passed.get(name) is False), None)

    @property
    def last_right(self) -> str | None:
        """The last tensor before the first wrong one that was right while the fault showed."""
        return next((name for name in reversed(self._before()) if self.passed.get(name)), None)

    def _before(self) -> list[str]:
        wrong = self.first_wrong
        return self._order if wrong is None else self._order[: self._order.index(wrong)]

    def marks(self) -> list[str]:
        """The next tensors to check, or none when the search is over.

        The first pass samples the whole graph. Later ones take what is unchecked before the first
        wrong tensor, all of it, since the fault may lie on a branch that the sample missed. With
        few marks at a time that would take too long, so they go between the last right tensor and
        the first wrong one, and then on what that one is computed from.
        """
        wrong, before = self.first_wrong, self._before()
        if self.hidden_by or (self.passed and wrong is None):
            return []
        unchecked = [name for name in before if name not in self.passed]
        if wrong and self._most < MOST_MARKS:
            between = set(before[before.index(last) :] if (last := self.last_right) else before)
            unchecked = [name for name in unchecked if name in between] or [
                name for name in unchecked if name in self._inputs[wrong]
            ]
        if self._most == 1 < len(unchecked):
            return [unchecked[len(unchecked) // 2]]
        return sample_of(unchecked, self._most)

    def add(self, marks: Sequence[str], found: Mapping[str, bool | None]) -> bool:
        """Takes a pass's verdicts, on its marks and the model's outputs. True if they count."""
        if self.first_wrong and False not in found.values():
            self.hidden_by = marks[0] if len(marks) == 1 else None
            self._most = max(min(self._most, len(marks)) // _FEWER, 1)
            return False
        self.passed |= {n: ok for n, ok in found.items() if self.passed.get(n) is not False}
        return True
