"""What a decision's package gives the driver."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from trtq.service.results import Results
from trtq.shared.model.decisions import Decision
from trtq.shared.model.estimates import WorkEstimate
from trtq.shared.values import Value
from trtq.storage.plans import Decided, MoreJobs
from trtq.storage.queue import NewJob, NewRun
from trtq.storage.store import Store


class Plan(Value):
    """All that a run needs to reach its decision. It is stored with the run and never changes."""

    kind: ClassVar[str]
    """The kind of its run."""

    @abstractmethod
    def step(self, results: Results) -> MoreJobs | Decided:
        """Says what to do next, from the plan and the results alone, and changes nothing.

        It is called after any job of the run ends, and now and then while none is running. It may
        be called twice on the same results, and not at all between two endings.
        """

    @classmethod
    def of_run(cls, store: Store, run_id: str) -> Self | None:
        """None if the run was saved without a plan."""
        stored = store.plans.get(run_id)
        return cls.model_validate(stored.plan) if stored and stored.plan else None


@dataclass(frozen=True)
class Proposal:
    """A run that has been checked and not yet saved."""

    run: NewRun
    plan: Plan
    jobs: Sequence[NewJob] = ()
    """Any that the plan does not hold enough to make itself."""
    estimate: WorkEstimate | None = None
    name: str | None = None
    """From --name. It moves to the engines that the last step gives as `to_name`."""

    def estimated(self, estimate: WorkEstimate) -> "Proposal":
        """The run keeps the estimate with its request."""
        request = self.run.request | {"estimate": estimate.model_dump(exclude={"cells"})}
        return replace(self, run=replace(self.run, request=request), estimate=estimate)


class Unanswered(Exception):
    """Ends a step, with the jobs that will answer its question and what to tell the user."""

    def __init__(self, jobs: Sequence[NewJob], *messages: str) -> None:
        self.jobs, self.messages = jobs, messages


class ReplayPlan(Plan):
    """Lets a search be written straight through, though a step remembers nothing.

    Each step runs the search from its start. Its questions are cells, named by what they ask, and
    the first whose jobs are not there ends the step.
    """

    @abstractmethod
    def conclude(self, results: Results) -> Decision:
        """Runs the whole search, or raises `Unanswered`. No job of the run is live."""

    def step(self, results: Results) -> MoreJobs | Decided:
        try:
            return MoreJobs() if results.live else Decided(self.conclude(results))
        except Unanswered as unanswered:
            return MoreJobs(unanswered.jobs, messages=unanswered.messages)
