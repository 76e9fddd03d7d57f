"""What the rest of trtq may ask about a kind of decision, so that none of it names one."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from trtq.service.context import Context
from trtq.service.decisions.plan import Plan, Proposal
from trtq.service.decisions.repetition import Repetition
from trtq.service.rounds.result import Comparison
from trtq.shared.files import PathLike
from trtq.shared.model.decisions import Decision
from trtq.shared.model.results import Job, Run
from trtq.shared.model.specs import Spec
from trtq.storage.artifacts import Artifacts
from trtq.storage.store import Store

Result = TypeVar("Result", bound=Decision)
PartWriter = Callable[[Artifacts, Run, PathLike], str | None]
"""Writes a file of a run that has its decision. It may return something to tell the user."""


class CellFindings(NamedTuple):
    """What a run made of one of its cells, for that cell's page."""

    ruling: tuple[str, str] | None = None
    """A verdict and its reason, where the cell's jobs and its comparison do not give them."""
    comparison: Comparison | None = None
    history: str | None = None
    """The name under which the cell has a history."""


class DecisionEntry(Generic[Result]):
    """A decision's entry in the registry. It sets `plan` and `result`, and whatever else differs."""

    plan: type[Plan]
    result: type[Result]
    stands_for: str | None = None
    """What its id means to `download`, `bench` and the like, such as `winner`. See `jobs_of`."""
    parts: Mapping[str, PartWriter] = {}
    """Its own files, by the --part of `download`."""
    tones: dict[str, str] = {}
    """How pages colour its own words, such as `winner`. See `shared/tones.py`."""
    starts_from_a_failure = False
    """Those of its jobs that fail are its findings, and nothing to retry or to examine."""
    is_news = True
    """The home page lists its failures and regressions."""
    is_nightly = False
    """The home page has a row for the latest run of each name."""
    shows_partial_decision = False
    """A cancelled run reads with what its finished jobs show."""
    screening_rounds = 0
    """How many of a cell's first rounds only chose it, and so are left out of its figures."""
    runs_cuts = False
    """Its jobs run parts of a model, under the name of the whole."""

    def repeat(self, store: Store, run: Run) -> Repetition | None:
        """The command that does the run again. None where too little was stored."""
        return None

    def jobs_of(self, run: Run, result: Result) -> Sequence[Job]:
        """The jobs that stand for the result: those of its engine, or else those to report a bug on."""
        return ()

    def rests_on(self, store: Store, run: Run, result: Result) -> Sequence[Job]:
        """The jobs whose engines a success vouches for. It is void once one is found wrong."""
        return self.jobs_of(run, result)

    def describe(self, result: Result) -> str:
        """Tells the user what its id was taken to mean."""
        return f"This is the {self.stands_for}, from the {result.kind} {result.id:.8}."

    def about_cell(self, run: Run, result: Result | None, cell: str) -> CellFindings:
        return CellFindings()

    def offer(self, job: Job, spec: Spec | None) -> str | None:
        """What it would do for a job that failed, if it is a next step. A terminal has no `spec`."""
        return None

    def start(self, context: Context, job_id: str) -> Proposal:
        """Takes up its `offer`."""
        raise NotImplementedError

    def checks_output(self, part: str, output: PathLike) -> bool:
        """True if it has a rule of its own for what that part may replace, and `output` meets it."""
        return False

    def files_beside(self, output: PathLike, sent: Mapping[str, str]) -> dict[str, Path]:
        """Takes the hashes of a server's files, by name. Makes room for any that are its own."""
        return {}
