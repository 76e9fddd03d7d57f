"""What `shrink` follows, and what it concludes."""

from typing import Literal

from trtq.shared.errors import Exit
from trtq.shared.model.complaints import Complaint
from trtq.shared.model.cuts import Secret
from trtq.shared.model.decisions import Decision
from trtq.shared.model.measurements import Wrongness
from trtq.shared.model.specs import Files, Kind
from trtq.shared.values import Json, Value


class Symptom(Value):
    """How a job failed. Another fails in the same way if these values agree."""

    job: Kind
    error: str
    """The error's kind."""
    signal: str | None = None
    phase: str | None = None
    """For a runner that died, or was ended."""
    complaint: Complaint | None = None
    output: str | None = None
    wrongness: Wrongness | None = None
    relative_error: float | None = None
    """Only where it is a measure of the fault: for floats that are wrong on every launch."""
    intermittent: bool = False
    """It is wrong on only some launches, or in another way from one to the next."""

    def describe(self) -> str:
        if self.output is not None:
            how = {"not_finite": "has NaN or infinities", "shape": "has the wrong shape"}
            when = ", and not alike on every launch" * self.intermittent
            return f"output '{self.output}' {how.get(self.wrongness or '', 'is wrong')}{when}"
        details = self.complaint.describe() if self.complaint else self.signal or ""
        where = f" while {self.phase.lower()}" if self.phase else ""
        return f"the {self.job} ends with {self.error}{where}" + f" ({details})" * bool(details)


class ShrunkNode(Value):
    name: str
    """In the original model."""
    op: str


class ShrinkTrial(Value):
    cell: str
    nodes: int
    same: bool | None
    """Whether it failed in the same way. None if it could not be tried."""
    problem: str | None = None


class Shrinking(Decision):
    kind: Literal["shrink"] = "shrink"
    id: str
    job_id: str
    """The job that failed."""
    model: str
    reason: str
    symptom: Symptom
    original_nodes: int
    nodes: tuple[ShrunkNode, ...] = ()
    """Empty if the failure did not happen again, or not in an anonymous model."""
    minimal: bool = False
    """Without any one of its nodes, the model was seen not to fail in that way."""
    cell: str | None = None
    """That of the jobs in which the small model failed."""
    problem: str | None = None
    """Their error."""
    anonymized: tuple[Secret, ...] | None = None
    """What was replaced. None if that was not asked for."""
    files: Files = {}
    options: Json = {}
    """For `submit`, with paths among `files`."""
    command: Literal["submit", "build", "check"] = "submit"
    trtexec: tuple[str, ...] = ()
    """Its arguments other than --onnx, with paths among `files`."""
    builds: int
    trials: tuple[ShrinkTrial, ...] = ()
    """In the order tried."""
    notes: tuple[str, ...] = ()

    @property
    def exit_code(self) -> Exit:
        return Exit.OK if self.files else Exit.UNDECIDED

    @property
    def headline(self) -> str:
        return "shrunk" if self.files else "inconclusive"
