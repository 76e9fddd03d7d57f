"""Every kind of decision. All other code reaches one through its entry here."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from trtq.service.decisions.bisect.plan import BisectEntry
from trtq.service.decisions.capacity.plan import CapacityEntry
from trtq.service.decisions.compare.plan import CompareEntry
from trtq.service.decisions.entry import DecisionEntry
from trtq.service.decisions.locate.plan import LocateEntry
from trtq.service.decisions.optimize.plan import OptimizeEntry
from trtq.service.decisions.repair.plan import RepairEntry
from trtq.service.decisions.shrink.plan import ShrinkEntry
from trtq.service.decisions.suite.plan import SuiteEntry
from trtq.service.decisions.sweep.plan import SweepEntry
from trtq.shared.errors import Exit
from trtq.shared.model.decisions import Decision
from trtq.shared.model.results import Job, Run
from trtq.shared.model.specs import Spec
from trtq.shared.values import Json

_ALL: tuple[DecisionEntry[Any], ...] = (
    BisectEntry(),
    CapacityEntry(),
    CompareEntry(),
    LocateEntry(),
    OptimizeEntry(),
    RepairEntry(),
    ShrinkEntry(),
    SuiteEntry(),
    SweepEntry(),
)
ENTRIES = {entry.plan.kind: entry for entry in _ALL}


class Unreadable(Decision):
    """Stands in for a decision of a kind or form that this trtq does not know."""

    @property
    def reason(self) -> str:
        return f"A newer trtq made this '{self.kind}' decision. Upgrade trtq to read it."

    @property
    def exit_code(self) -> Exit:
        return Exit.UNDECIDED


def entry_of(kind: str) -> DecisionEntry[Any]:
    """A plain run, or one of an unknown kind, gets the defaults."""
    return ENTRIES.get(kind) or DecisionEntry()


def read_decision(stored: Json) -> Decision:
    """The typed value of a run's `decision`."""
    try:
        found: Decision = ENTRIES[stored["kind"]].result.model_validate(stored)
    except (KeyError, ValidationError):
        return Unreadable(kind=stored["kind"])
    return found


def jobs_standing_for(run: Run) -> Sequence[Job]:
    """The jobs that stand for a run's decision, if it has one that can be read."""
    decision = read_decision(run.decision) if run.decision else None
    if decision is None or isinstance(decision, Unreadable):
        return ()
    return entry_of(run.kind).jobs_of(run, decision)


def next_steps(job: Job, spec: Spec | None) -> dict[str, str]:
    """The kinds of decision that could start from a job that failed, each with what it would do."""
    return {kind: offer for kind, entry in ENTRIES.items() if (offer := entry.offer(job, spec))}
