"""Lets a search be written straight through, though a step remembers nothing.

Each step runs the search from its start. Its questions are cells, named by what they ask, and the
first whose jobs are not there ends the step.
"""

from abc import abstractmethod
from collections.abc import Sequence

from trtq.service.decisions.plan import Plan
from trtq.service.results import Results
from trtq.shared.model.decisions import Decision
from trtq.storage.plans import Decided, MoreJobs
from trtq.storage.queue import NewJob


class Unanswered(Exception):
    """Ends a step, with the jobs that will answer its question and what to tell the user."""

    def __init__(self, jobs: Sequence[NewJob], *messages: str) -> None:
        self.jobs, self.messages = jobs, messages


class ReplayPlan(Plan):
    @abstractmethod
    def conclude(self, results: Results) -> Decision:
        """Runs the whole search, or raises `Unanswered`. No job of the run is live."""

    def step(self, results: Results) -> MoreJobs | Decided:
        try:
            return MoreJobs() if results.live else Decided(self.conclude(results))
        except Unanswered as unanswered:
            return MoreJobs(unanswered.jobs, messages=unanswered.messages)
