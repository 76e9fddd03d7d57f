"""Which nodes to keep in FP32. Values propose them, and engines decide.

The first engine keeps every node that reads or writes a value beyond the narrow type, which
follows an overflow along a residual stream up to its norm.
"""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from trtq.service.decisions.repair.result import Necessity
from trtq.service.decisions.reruns import sample_of
from trtq.service.decisions.subsets import Ask, BuildBudget, OutOfBuilds, SubsetSearch, growing
from trtq.shared.model.survey import Survey

Mark = Callable[[frozenset[str], Sequence[str]], Mapping[str, bool | None]]
"""Keeps some nodes, makes some tensors outputs, and says which of those are right."""

_STANDS_OUT = 4
"""The first suspects are those within this factor of the worst."""
_GROWTH = 4


class RepairSearch:
    def __init__(
        self, survey: Survey, ask: Ask[str], mark: Mark | None, budget: BuildBudget
    ) -> None:
        """`ask` says whether an engine passes. `mark` is None where no tensor need be wrong."""
        self._survey, self._mark, self._budget = survey, mark, budget
        self._certain = {name for overflow in survey.overflows for name in overflow.certain}
        self._order = [name for overflow in survey.overflows for name in overflow.nodes]
        """The nodes that have been proposed, the likeliest first."""
        self.sets = SubsetSearch(ask, budget)
        self.sets.record(frozenset(), False)
        self.finished = False
        """The budget did not cut it short."""

    def run(self) -> None:
        with suppress(OutOfBuilds):
            if self._find_enough():
                streams = [overflow.nodes for overflow in self._survey.overflows]
                in_streams = {name for nodes in streams for name in nodes}
                others = [(name,) for name in self._order if name not in in_streams]
                self.sets.drop_unneeded([*streams, *others])
                self.sets.drop_unneeded([(n,) for n in self._order if n not in self._certain])
            self.finished = True

    def need_of(self, name: str) -> Necessity:
        assert self.sets.best is not None
        if self.sets.answers.get(self.sets.best - {name}) is False:
            return Necessity.FAILED_WITHOUT
        return Necessity.OUT_OF_RANGE if name in self._certain else Necessity.UNTESTED

    def _find_enough(self) -> bool:
        if self._passes_with(()):
            return True
        taken = set(self._order)
        rest = [node for node in self._survey.nodes if node.name not in taken]
        rest.sort(key=lambda node: (-node.suspicion, not node.heavy, not node.computes))
        worst = [n.name for n in rest if 0 < rest[0].suspicion <= _STANDS_OUT * n.suspicion]
        worst = worst[: max(math.ceil(len(rest) / _GROWTH), _GROWTH)]
        if self._passes_with(worst):
            return True
        # Half of the budget is left for the search that needs no hint.
        while self._budget.spent < self._budget.builds / 2 and (located := self._locate()):
            if self._passes_with(located):
                return True
        proposed = len(self._order)
        self._order = list(dict.fromkeys([*self._order, *(node.name for node in rest)]))
        if not (left := len(self._order) - proposed):
            return False
        sizes = [proposed + n for n in growing(max(len(worst), 2) * _GROWTH, left, _GROWTH)]
        return self.sets.first_that_holds(self._order, sizes) is not None

    def _passes_with(self, nodes: Sequence[str]) -> bool:
        self._order += nodes
        if self.sets.holds(self._order):
            return True
        if self.sets.answers[frozenset(self._order)] is not None:
            return False
        # TensorRT may fail to compile a kernel that it has fused a cast into. Keeping the
        # neighbours too moves the casts.
        in_fp32, tensors = set(self._order), self._survey.tensors.values()
        around = (each.suspects for each in tensors if in_fp32.intersection(each.suspects[:1]))
        self._order = list(dict.fromkeys(chain(self._order, *around)))
        return self.sets.holds(self._order)

    def _locate(self) -> list[str]:
        """The nodes around a tensor that a real engine gets wrong from right inputs.

        Unlike `locate`, this need not find the first such tensor, and so takes few passes.
        """
        tensors, in_fp32 = self._survey.tensors, frozenset(self._order)
        passed: dict[str, bool | None] = {}
        unchecked, wrong = list(tensors), None
        while self._mark and unchecked:
            marks = sample_of(unchecked)
            self._budget.take(1)
            passed = dict.fromkeys(marks) | dict(self._mark(in_fp32, marks)) | passed
            wrong = next((name for name in tensors if passed.get(name) is False), None)
            unchecked = self._leading_to(wrong, passed) if wrong else []
        return [name for name in tensors[wrong].suspects if name not in in_fp32] if wrong else []

    def _leading_to(self, wrong: str, checked: Container[str]) -> list[str]:
        """The tensors between it and those that have been checked, in the graph's order."""
        found = {wrong}
        for name, tensor in reversed(self._survey.tensors.items()):
            if name in found:
                found.update(source for source in tensor.inputs if source not in checked)
        return [name for name in self._survey.tensors if name in found and name != wrong]
