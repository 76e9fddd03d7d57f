"""Looks for a small set of which something holds, where each question costs a build."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)
Ask = Callable[[Sequence[frozenset[Item]]], Sequence[bool | None]]
"""Says of each set whether it holds. None is no evidence either way, as when a job was lost."""


class OutOfBuilds(Exception):
    pass


class BuildBudget:
    def __init__(self, builds: int, width: int = 1) -> None:
        """`width` is how many questions to ask at once, though the first may settle the others."""
        self.builds, self.width, self.spent = builds, width, 0

    def take(self, wanted: int) -> int:
        """As many of the wanted builds as are left."""
        if (granted := min(wanted, self.builds - self.spent)) <= 0:
            raise OutOfBuilds
        self.spent += granted
        return granted


class SubsetSearch(Generic[Item]):
    """It expects what holds of a set to hold of a larger one, but `best` never rests on that."""

    def __init__(self, ask: Ask[Item], budget: BuildBudget) -> None:
        self._ask, self.budget = ask, budget
        self.answers: dict[frozenset[Item], bool | None] = {}
        """In the order asked."""
        self.best: frozenset[Item] | None = None
        """The smallest set that has been seen to hold."""

    def record(self, items: frozenset[Item], answer: bool | None) -> None:
        self.answers[items] = answer
        if answer and (self.best is None or len(items) < len(self.best)):
            self.best = items

    def ask(self, sets: Iterable[frozenset[Item]]) -> None:
        if not (new := [each for each in dict.fromkeys(sets) if each not in self.answers]):
            return
        asked = new[: self.budget.take(len(new))]
        for items, answer in zip(asked, self._ask(asked), strict=True):
            self.record(items, answer)
        if len(asked) < len(new):
            raise OutOfBuilds

    def holds(self, items: Iterable[Item]) -> bool:
        self.ask([wanted := frozenset(items)])
        return bool(self.answers[wanted])

    def first_that_holds(self, order: Sequence[Item], sizes: Sequence[int]) -> int | None:
        """Of the starts of `order` that have these sizes."""
        for at in range(0, len(sizes), self.budget.width):
            batch = sizes[at : at + self.budget.width]
            self.ask(frozenset(order[:size]) for size in batch)
            if size := next((size for size in batch if self.holds(order[:size])), None):
                return size
        return None

    def shortest_start(self, order: Sequence[Item], low: int, high: int) -> int:
        """Bisects between a start of `order` that does not hold, and a longer one that does."""
        while high - low > 1:
            parts = self.budget.width + 1
            sizes = sorted({low + (high - low) * n // parts for n in range(1, parts)} - {low})
            high = self.first_that_holds(order, sizes) or high
            low = max([low, *(size for size in sizes if size < high)])
        return high

    def drop_unneeded(self, groups: Sequence[Iterable[Item]]) -> None:
        """Takes groups out of `best` until it has been tried without each one that is left.

        The last groups are the likeliest to go, and many go at a time where they can.
        """
        pending = _halves(self._present(groups))
        while pending:
            rests = (self._without(chunk) for chunk in pending)
            if self._is_open(self._without(pending[0])):
                self.ask(list(islice(filter(self._is_open, rests), self.budget.width)))
            chunk = pending.pop(0)
            if len(chunk) > 1 and self._present(chunk):
                pending[:0] = _halves(self._present(chunk))
        # So far a larger set's failure has stood for a smaller one's, which rounding can belie.
        line = self._present(groups)[::-1]
        while untried := [g for g in self._present(line) if self._without([g]) not in self.answers]:
            without = {group: self._without([group]) for group in untried[: self.budget.width]}
            self.ask(without.values())
            # One that was needed just now is the least likely to go after the next drop.
            needed = [group for group, rest in without.items() if not self.answers[rest]]
            line = [group for group in self._present(line) if group not in needed] + needed

    def _is_open(self, items: frozenset[Item]) -> bool:
        """Whether a set is untried, and no larger one has been seen not to hold."""
        refuted = (other for other, answer in self.answers.items() if answer is False)
        return items not in self.answers and not any(items <= other for other in refuted)

    def _present(self, groups: Iterable[Iterable[Item]]) -> list[frozenset[Item]]:
        assert self.best is not None
        return [items for group in groups if (items := self.best.intersection(group))]

    def _without(self, groups: Iterable[frozenset[Item]]) -> frozenset[Item]:
        assert self.best is not None
        return self.best.difference(*groups)


def _halves(groups: list[frozenset[Item]]) -> list[list[frozenset[Item]]]:
    """The later half first."""
    middle = len(groups) // 2
    return [half for half in (groups[middle:], groups[:middle]) if half]


def growing(first: int, last: int, factor: int) -> list[int]:
    """Sizes from `first` to `last`, each `factor` times the one before."""
    sizes = [min(max(first, 1), last)]
    while sizes[-1] < last:
        sizes.append(min(sizes[-1] * factor, last))
    return sizes
